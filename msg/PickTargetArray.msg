# The fruit to pick now, best first. Each message replaces the one before.

string STATUS_OK="ok"                      # the list is what the camera sees, even if it is empty
string STATUS_STARTING="starting"          # loading, compiling or building an engine
string STATUS_NO_INPUT="no_input"          # no fresh frames
string STATUS_BAD_INPUT="bad_input"        # frames come, but cannot be measured
string STATUS_NO_TRANSFORM="no_transform"  # the camera's pose in the target frame is unknown
string STATUS_FAULT="fault"                # processing failed, or took too long
string STATUS_ENDED="ended"                # the replay is over, or the node was deactivated

std_msgs/Header header               # the image's capture time; the node's time if there is no image
string status                        # unless it is "ok", the list is empty
string status_text                   # the cause, for people
builtin_interfaces/Time valid_until  # on the node's clock; drop the targets after it
PickTarget[] targets
