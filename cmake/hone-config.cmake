# Gives hone::hone, hone::metrics and hone::program. Links are followed first, since the prefix of a
# package that was found in /lib is /usr.
get_filename_component(_hone_folder "${CMAKE_CURRENT_LIST_DIR}" REALPATH)
include("${_hone_folder}/hone-targets.cmake")
unset(_hone_folder)
