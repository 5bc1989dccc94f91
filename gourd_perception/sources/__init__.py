"""Cameras, bags, recordings, folders, photos and video, all as a stream of `RgbdFrame`."""

from gourd_perception.sources.opening import frames_of, open_source

__all__ = ["frames_of", "open_source"]
