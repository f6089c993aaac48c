"""Fits and judges For You's rankings, by replaying a log up to points in its past."""
