"""Losses and batched optimisers that know no model."""
