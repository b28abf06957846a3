"""Logs and tables from files.

Read ``read`` first, which opens one file, and then ``tables``, which says what every format offers. The formats
are ``delimited``, ``json_lines``, ``parquet`` and ``workbook``. ``text`` turns their text into numbers and dates,
and ``folder`` joins many files into one log.
"""
