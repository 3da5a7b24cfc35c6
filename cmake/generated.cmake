# Sources made at build time: the protobuf messages, and the files that the binary carries.
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})

find_program(PROTOC protoc)
find_program(PROTOC_GEN_C protoc-gen-c)
if(NOT PROTOC OR NOT PROTOC_GEN_C)
  message(FATAL_ERROR "protoc or protoc-gen-c is missing: ./run build installs them")
endif()
add_library(proto STATIC)
foreach(name ifrt pprof profiler)
  add_custom_command(
    OUTPUT ${generated}/${name}.pb-c.c ${generated}/${name}.pb-c.h
    COMMAND ${PROTOC} --plugin=${PROTOC_GEN_C} --c_out=${generated} -I${PROJECT_SOURCE_DIR}/proto ${name}.proto
    DEPENDS proto/${name}.proto)
  target_sources(proto PRIVATE ${generated}/${name}.pb-c.c)
endforeach()
target_include_directories(proto SYSTEM PUBLIC ${generated})
target_link_libraries(proto PUBLIC ${LIB_protobuf-c})

# Builds files into a layer as a table. Further arguments are for embed.cmake.
function(embed layer table header files)
  add_custom_command(
    OUTPUT ${generated}/${table}.c
    COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" -DTABLE=${table} -DHEADER=${header} -DOUTPUT=${generated}/${table}.c
            ${ARGN} -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    DEPENDS ${files} cmake/embed.cmake
    VERBATIM)
  target_sources(${layer} PRIVATE ${generated}/${table}.c)
endfunction()

file(GLOB assets CONFIGURE_DEPENDS web/* api/openapi.json)
embed(api assets api/assets.h "${assets}")

file(GLOB_RECURSE package CONFIGURE_DEPENDS python/pathprof/*.py)
embed(server package_files server/launch/package.h "${package}"
      -DBASE=${PROJECT_SOURCE_DIR}/python -DHASH=package_files_hash)
