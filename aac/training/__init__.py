"""Losses, schedules, augmentation and the training loops."""
