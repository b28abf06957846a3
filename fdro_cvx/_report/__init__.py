"""The HTML report, and the summaries of a policy that it shares with the commands."""
