"""Drives the learning policy in the service: the store, the schedule and the training process."""
