"""Shipped models, installed as `gourd_perception.models`."""
