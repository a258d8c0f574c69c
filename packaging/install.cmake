# What gets installed. All of steptrace's own is in one folder, which is also the Python package:
# its bin/ and lib/ find each other by relative paths, so lib is never lib64.

function(install_program folder)
  install(TARGETS steptrace RUNTIME DESTINATION ${folder}/bin ${ARGN})
  install(TARGETS preload preload_heap preload_osrt preload_hccl nvtx_shim pool_gate
    LIBRARY DESTINATION ${folder}/lib ${ARGN})
endfunction()

function(install_data prefix)
  install(FILES include/steptrace.h DESTINATION ${prefix}/include ${ARGN})
  install(DIRECTORY share DESTINATION ${prefix} ${ARGN})
endfunction()

function(install_link path target)
  set(link ${CMAKE_BINARY_DIR}/links/${path})
  get_filename_component(folder ${path} DIRECTORY)
  file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/links/${folder})
  file(CREATE_LINK ${target} ${link} SYMBOLIC)
  install(FILES ${link} DESTINATION ${folder})
endfunction()

# For `cmake --install`, which the .deb and the .rpm are made from.
install_program(lib/steptrace)
install_data(.)
install(DIRECTORY python/steptrace DESTINATION lib PATTERN __pycache__ EXCLUDE)
install(FILES LICENSE DESTINATION share/doc/steptrace)
install_link(bin/steptrace ../lib/steptrace/bin/steptrace)
install_link(share/steptrace/python/steptrace ../../../lib/steptrace)

# pyproject.toml asks for this component alone. pip puts the data under the environment's prefix.
if(SKBUILD)
  set(in_wheel COMPONENT wheel EXCLUDE_FROM_ALL)
  install_program(steptrace ${in_wheel})
  install_data(${SKBUILD_DATA_DIR} ${in_wheel})
  if(STEPTRACE_NOTICES)
    install(FILES ${STEPTRACE_NOTICES} DESTINATION ${SKBUILD_METADATA_DIR}/licenses ${in_wheel})
  endif()
endif()
