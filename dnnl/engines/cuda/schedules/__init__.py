"""Schedules turn a fusion into kernel launches, or decline it. They know no primitive."""
