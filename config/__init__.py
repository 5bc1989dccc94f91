"""Shipped settings and crop profiles, installed as `gourd_perception.config`."""
