"""Standard errors, bias corrections and confidence intervals."""
