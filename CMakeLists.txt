cmake_minimum_required(VERSION 3.16)
project(gourd_perception)

find_package(ament_cmake REQUIRED)
find_package(ament_cmake_python REQUIRED)
find_package(builtin_interfaces REQUIRED)
find_package(geometry_msgs REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(std_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  msg/Fruit.msg
  msg/FruitArray.msg
  msg/PickTarget.msg
  msg/PickTargetArray.msg
  srv/Claim.srv
  srv/ReportPick.srv
  srv/Reset.srv
  srv/SaveMap.srv
  DEPENDENCIES builtin_interfaces geometry_msgs std_msgs
)

ament_export_dependencies(rosidl_default_runtime)

# rosidl exports NumPy's include folder, which CMake refuses when .venv is inside the checkout.
if(TARGET ${PROJECT_NAME}__rosidl_generator_py)
  set_property(TARGET ${PROJECT_NAME}__rosidl_generator_py PROPERTY INTERFACE_INCLUDE_DIRECTORIES "")
endif()

install(DIRECTORY launch config examples DESTINATION share/${PROJECT_NAME} PATTERN __pycache__ EXCLUDE)
install(PROGRAMS scripts/gourd scripts/gourd_perception DESTINATION lib/${PROJECT_NAME})

# rosidl owns the Python package of this name, so ament_python_install_package would clash with it.
ament_get_python_install_dir(python_dir)
install(DIRECTORY gourd_perception/ config models
  DESTINATION ${python_dir}/${PROJECT_NAME}
  PATTERN __pycache__ EXCLUDE
)

ament_package()
