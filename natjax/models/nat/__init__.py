"""NATs: trees of noisy gates (Xiang and Wang, "Learning Tractable NAT-Modeled Bayesian Networks")."""
