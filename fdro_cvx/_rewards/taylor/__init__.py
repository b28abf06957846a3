"""The paper's practical algorithm (section 5): regress a few moments of the reward, and expand Eq. 5 in them.

``expansion`` holds Eq. 11 and 12, ``moments`` the regression that feeds them, ``kernel_ridge`` its default
regressor, and ``model`` the public ``Taylor``, which joins them.
"""
