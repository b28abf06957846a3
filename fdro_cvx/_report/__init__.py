"""The HTML report, and the summaries of a policy that it shares with the commands.

Read ``page`` first. ``parts`` checks the results that it is given. ``answers``, ``sections``, ``summary`` and
``figures`` turn them into text, tables and images, which the template ``page.html.jinja`` lays out.
"""
