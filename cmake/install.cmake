# The binary finds its libraries in ../lib, and nothing names the prefix, so the tree can be moved.
include(CMakePackageConfigHelpers)
set(packaging ${PROJECT_SOURCE_DIR}/packaging)

add_custom_command(OUTPUT dowse.1
  COMMAND ${packaging}/man-page $<TARGET_FILE:dowse> > dowse.1
  DEPENDS dowse ${packaging}/man-page)
if(NOT CMAKE_CROSSCOMPILING)
  add_custom_target(man_page ALL DEPENDS dowse.1)
endif()
configure_file(${packaging}/dowse.pc.in dowse.pc @ONLY)
write_basic_package_version_file(dowse-config-version.cmake COMPATIBILITY AnyNewerVersion)
set_target_properties(dowse_api PROPERTIES EXPORT_NAME dowse)

# The .deb has the plain program, and depends on the system's libraries. Everything else has the
# program with all of its libraries, behind a launcher.
install(TARGETS dowse DESTINATION bin COMPONENT plain EXCLUDE_FROM_ALL)
add_executable(launcher ${packaging}/launcher.c)
target_link_options(launcher PRIVATE -static -s)
install(PROGRAMS $<TARGET_FILE:launcher> RENAME dowse DESTINATION bin COMPONENT bundle)
install(TARGETS dowse DESTINATION lib/dowse COMPONENT bundle)
install(CODE "execute_process(COMMAND_ERROR_IS_FATAL ANY COMMAND \"${packaging}/bundle\"
  \"$<TARGET_FILE:dowse>\" \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\" \"${PROJECT_BINARY_DIR}/elfutils\")"
  COMPONENT bundle)

install(TARGETS dowse-preload DESTINATION lib)
install(TARGETS dowse_api EXPORT api DESTINATION lib INCLUDES DESTINATION include)
install(EXPORT api NAMESPACE dowse:: FILE dowse-config.cmake DESTINATION lib/cmake/dowse)
install(FILES ${PROJECT_BINARY_DIR}/dowse-config-version.cmake DESTINATION lib/cmake/dowse)
install(FILES ${PROJECT_BINARY_DIR}/dowse.pc DESTINATION lib/pkgconfig)
install(DIRECTORY include/dowse DESTINATION include)
install(DIRECTORY ${packaging}/systemd/ DESTINATION lib/systemd/system)
install(FILES ${PROJECT_BINARY_DIR}/dowse.1 DESTINATION share/man/man1)
install(FILES ${packaging}/completion.bash DESTINATION share/bash-completion/completions RENAME dowse)
install(FILES ${packaging}/completion.zsh DESTINATION share/zsh/vendor-completions RENAME _dowse)
install(FILES CHANGELOG.md LICENSE README.md DESTINATION share/doc/dowse)
install(DIRECTORY docs examples DESTINATION share/doc/dowse)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_CONTACT "The dowse project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Heap and CPU profiler that is cheap enough for production")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "dowse finds where a Linux program's memory and time go, without a rebuild.")
set(CPACK_PACKAGE_FILE_NAME dowse-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libdebuginfod1, xdg-utils")
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_PROJECT_CONFIG_FILE ${packaging}/components.cmake)
include(CPack)
