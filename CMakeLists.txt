cmake_minimum_required(VERSION 3.16)
project(pathprof VERSION 1.0.0 LANGUAGES C
        DESCRIPTION "Profile a running JAX or Pathways job with one HTTP request")

option(PATHPROF_TESTS "Build the unit tests and the test tools" OFF)
option(PATHPROF_FUZZ "Build the fuzzers (needs clang)" OFF)
option(PATHPROF_WERROR "Treat warnings as errors" OFF)
set(PATHPROF_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 17)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 PATHPROF_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wno-missing-field-initializers -fstack-protector-strong)
include_directories(${PROJECT_SOURCE_DIR})
if(PATHPROF_WERROR)
  add_compile_options(-Werror)
endif()
if(PATHPROF_SANITIZE)
  add_compile_options(-fsanitize=${PATHPROF_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -g)
  add_link_options(-fsanitize=${PATHPROF_SANITIZE})
endif()
if(PATHPROF_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

# find_library, because Debian's CMake files for gRPC do not load and pkg-config takes 13 s over it.
find_package(Threads REQUIRED)
foreach(name curl gpr grpc jansson microhttpd protobuf-c sqlite3 z)
  find_library(LIB_${name} ${name})
  if(NOT LIB_${name})
    message(FATAL_ERROR "lib${name} is missing: ./run build installs it")
  endif()
endforeach()

# A layer is a folder, built as a library on top of the ones that follow its name.
function(add_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.c)
  list(FILTER sources EXCLUDE REGEX "/main\\.c$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

add_layer(core ${LIB_jansson} ${LIB_curl} Threads::Threads m)
add_layer(analysis core ${LIB_z})
add_layer(storage core ${LIB_sqlite3})

if(PATHPROF_TESTS OR PATHPROF_FUZZ)
  enable_testing()
  add_subdirectory(tests)
endif()
