# Every install rule, in three components: client, daemon, and cpu, which alone links FFTW (GPL).
include(CMakePackageConfigHelpers)

set(man ${PROJECT_SOURCE_DIR}/docs/man)

function(install_documents component package)
  install(FILES ${ARGN} DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/${package} COMPONENT ${component})
endfunction()

# ---- client ----

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME client)
if(NOT CMAKE_INSTALL_PREFIX STREQUAL "/usr")
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(kiln-cli PROPERTIES INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
endif()
set_target_properties(kiln_ptx PROPERTIES EXPORT_NAME ptx)
install(TARGETS kiln-cli)
install(TARGETS kiln kiln_ptx EXPORT kiln INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/client/include/ TYPE INCLUDE)
install(FILES ${man}/kiln.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${man}/libkiln.3 DESTINATION ${CMAKE_INSTALL_MANDIR}/man3)
file(GLOB manual ${PROJECT_SOURCE_DIR}/*.md ${PROJECT_SOURCE_DIR}/docs/*.md)
install_documents(client kiln-client ${manual})

set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/kiln)
install(EXPORT kiln NAMESPACE kiln:: FILE kilnConfig.cmake DESTINATION ${cmake_folder})
write_basic_package_version_file(kilnConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/kilnConfigVersion.cmake DESTINATION ${cmake_folder})

function(install_pkg_config name library description)
  # Relative to the file itself, so that `cmake --install --prefix` works.
  file(RELATIVE_PATH to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  configure_file(library.pc.in ${name}.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()
install_pkg_config(kiln kiln "Run GPU work through kilnd")
install_pkg_config(kiln-ptx kiln_ptx "Build PTX programs")

# ---- daemon and cpu ----

# Installs one of systemd/'s files, which are written for the prefix /usr.
function(install_unit file folder)
  set(source ${PROJECT_SOURCE_DIR}/systemd/${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} text)
  string(REPLACE /usr/bin/kilnd ${CMAKE_INSTALL_FULL_BINDIR}/kilnd text "${text}")
  string(REPLACE /usr/share/kiln ${CMAKE_INSTALL_FULL_DATADIR}/kiln text "${text}")
  string(REPLACE " /etc/kiln" " ${CMAKE_INSTALL_FULL_SYSCONFDIR}/kiln" text "${text}")
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/${file} "${text}")
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${file} DESTINATION lib/systemd/${folder})
endfunction()

if(KILN_DAEMON)
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME daemon)
  # Not GNUInstallDirs' folders: kilnd finds its children at ../libexec/kiln.
  install(TARGETS kilnd DESTINATION ${CMAKE_INSTALL_BINDIR})
  install(TARGETS kiln-worker kiln-compiler DESTINATION ${CMAKE_INSTALL_BINDIR}/../libexec/kiln)
  install(TARGETS kiln-cpu DESTINATION ${CMAKE_INSTALL_BINDIR}/../libexec/kiln COMPONENT cpu)
  install(FILES ${man}/kilnd.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
  install(FILES ${man}/kilnd.conf.5 DESTINATION ${CMAKE_INSTALL_MANDIR}/man5)
  install_documents(daemon kilnd ${PROJECT_SOURCE_DIR}/docs/operation.md)
  install_documents(cpu kilnd-cpu ${PROJECT_SOURCE_DIR}/docs/cpu-device.md)

  foreach(manager system user)
    install_unit(${manager}/kiln.service ${manager})
    install_unit(${manager}/kiln.socket ${manager})
  endforeach()
  install(FILES ${PROJECT_SOURCE_DIR}/systemd/kiln.sysusers DESTINATION lib/sysusers.d RENAME kiln.conf)

  set(example ${PROJECT_SOURCE_DIR}/systemd/kilnd.conf)
  install(FILES ${example} DESTINATION ${CMAKE_INSTALL_DATADIR}/kiln)
  set(settings "\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_SYSCONFDIR}/kiln")
  if(CMAKE_INSTALL_FULL_SYSCONFDIR MATCHES "^/etc" OR IS_ABSOLUTE ${CMAKE_INSTALL_SYSCONFDIR})
    set(settings ${CMAKE_INSTALL_FULL_SYSCONFDIR}/kiln)
  endif()
  # An operator's settings outlive a second install.
  install(CODE "if(NOT EXISTS \"\$ENV{DESTDIR}${settings}/kilnd.conf\")
                  file(INSTALL \"${example}\" DESTINATION \"${settings}\")
                endif()")
endif()

# ---- Debian packages, for a build with the prefix /usr ----

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "kiln developers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_DEBIAN_CLIENT_PACKAGE_NAME kiln-client)
set(CPACK_DEBIAN_CLIENT_DESCRIPTION "The kiln command, the C libraries and their headers. Needs no CUDA.")
set(CPACK_DEBIAN_CLIENT_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/shlibs)

set(CPACK_DEBIAN_DAEMON_PACKAGE_NAME kilnd)
set(CPACK_DEBIAN_DAEMON_DESCRIPTION
  "The daemon and its systemd units. Needs NVIDIA's driver and, from\nCUDA 13, NVRTC with its headers, nvJitLink and cuFFT.")
set(CPACK_DEBIAN_DAEMON_PACKAGE_DEPENDS "systemd | systemd-sysusers, init-system-helpers (>= 1.61)")
set(CPACK_DEBIAN_DAEMON_PACKAGE_RECOMMENDS kiln-client)
set(CPACK_DEBIAN_DAEMON_PACKAGE_SUGGESTS kilnd-cpu)
set(CPACK_DEBIAN_DAEMON_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_DAEMON_PACKAGE_CONTROL_EXTRA PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)

set(CPACK_DEBIAN_CPU_PACKAGE_NAME kilnd-cpu)
set(CPACK_DEBIAN_CPU_DESCRIPTION "The CPU device, which runs clients' kernels without a GPU. Links FFTW.")
set(CPACK_DEBIAN_CPU_PACKAGE_DEPENDS "kilnd (= ${PROJECT_VERSION}), g++")

include(CPack)
