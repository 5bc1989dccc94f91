# Every tracked fruit in view or within about 2.5 m, whatever its decision. Each message replaces the one before.

std_msgs/Header header               # the image's capture time; the node's time if there is no image
string status                        # one of PickTargetArray's STATUS_ values
string status_text                   # the cause, for people
builtin_interfaces/Time valid_until  # on the node's clock; drop the list after it
Fruit[] fruits
