"""The particle tasks of Roy et al. (2020), "Promoting Coordination through Policy Regularization"."""
