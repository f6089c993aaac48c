"""The order of `sort=relevance`. No statistic of the index enters it: that counts hidden posts."""
