"""What the rows say about the truth, beyond the value that they give.

Read ``intervals`` first, on whose estimators ``cross_validation`` builds. ``calibration`` measures radii from an
observed shift, ``diagnosis`` says what a log can support, and ``break_even`` finds the least shift that erases an
advantage. ``radius_words`` puts a radius into plain words.
"""
