"""The ROS 2 node. No other part of the package imports rclpy."""
