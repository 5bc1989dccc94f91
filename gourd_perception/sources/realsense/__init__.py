"""Live cameras and SDK recordings, through pyrealsense2. Imported only when one is opened."""
