"""The webhook's sender has a process of its own, so that it takes no time from the API's."""
