"""The launch files, under the real `ros2 launch`."""

import shutil

import pytest


@pytest.fixture
def ros2():
    pytest.importorskip("launch_ros")
    return shutil.which("ros2")


def test_harvest_launch_sends_targets_and_its_arguments_beat_the_file(ros2, peer, row_bag, tmp_path):
    params = tmp_path / "params.yaml"
    params.write_text(
        "/**/gourd_perception:\n  ros__parameters: {target_frame: odom, crop: cucumber, replay_wait_s: 60}"
    )
    peer.listen_as_planner("/left/gourd_perception")
    arguments = [f"source:={row_bag}", f"params_file:={params}", "crop:=bitter_gourd", "namespace:=left"]
    launch = peer.start(ros2, "launch", "gourd_perception", "harvest.launch.py", *arguments)
    found = peer.until(lambda: [array for array in peer.targets if array.targets])
    assert found[0].header.frame_id == "odom"
    assert launch.stop() == 0
    assert "finished cleanly" in launch.output


@pytest.mark.parametrize("exists", [True, False])
def test_replay_launch_exits_with_the_nodes_outcome(ros2, peer, row_bag, exists):
    launch = peer.start(
        ros2, "launch", "gourd_perception", "replay.launch.py", f"source:={row_bag}{'' if exists else '_'}"
    )
    assert peer.exit_status(launch) == (0 if exists else 1)
    assert ("ended after 8 frames" in launch.output) == exists
