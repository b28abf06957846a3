"""The paper's practical algorithm (section 5): regress a few moments of the reward, and expand Eq. 5 in them.

Read ``expansion`` first, which holds Eq. 11 and 12. ``moments`` is the regression that feeds them, ``kernel_ridge``
its default regressor, and ``model`` the public ``Taylor``, which joins them.
"""
