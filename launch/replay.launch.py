"""Replays every frame of a path through the node, and exits. Takes harvest.launch.py's arguments too."""

from pathlib import Path

from launch.actions import DeclareLaunchArgument, IncludeLaunchDescription
from launch.launch_description_sources import PythonLaunchDescriptionSource

from launch import LaunchDescription


def generate_launch_description() -> LaunchDescription:
    harvest = PythonLaunchDescriptionSource(str(Path(__file__).with_name("harvest.launch.py")))
    return LaunchDescription(
        [
            DeclareLaunchArgument("source", description="a bag, an SDK recording, a video or a folder"),
            IncludeLaunchDescription(harvest, launch_arguments={"exit_at_end": "true"}.items()),
        ]
    )
