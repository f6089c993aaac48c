"""The fields that need more than their type to be checked: handles, mentions and uploads."""
