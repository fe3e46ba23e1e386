"""Reading, parsing and validation of URDF and xacro files."""
