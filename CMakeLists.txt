cmake_minimum_required(VERSION 3.22)
project(stallscope VERSION 0.1.0 LANGUAGES C ASM)

option(STALLSCOPE_TESTS "Build the tests" OFF)
option(STALLSCOPE_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(STALLSCOPE_FUZZ "Build the libFuzzer targets instead of the tests: see tests/fuzz/run.py" OFF)
option(STALLSCOPE_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE STALLSCOPE_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wno-format-nonliteral -Wvla
  "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
if(STALLSCOPE_WERROR)
  add_compile_options(-Werror)
endif()
include_directories(${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/generated)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET sqlite3)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET libmicrohttpd)
pkg_check_modules(ZLIB REQUIRED IMPORTED_TARGET zlib)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
pkg_check_modules(LZ4 REQUIRED IMPORTED_TARGET liblz4)
pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET libdw libelf)

include(cmake/layer.cmake)

# The layers. Each links only to those on its left in: util <- store <- profiler, queries <- mcp <- cli.
add_layer(util FOLDERS util LINKS Threads::Threads m -l:libstdc++.so.6)
add_layer(store FOLDERS store LINKS stallscope_util PkgConfig::SQLITE PkgConfig::JANSSON)
add_layer(profiler FOLDERS profiler/import profiler/collector profiler/wire
  LINKS stallscope_store PkgConfig::ZLIB PkgConfig::ZSTD PkgConfig::LZ4 PkgConfig::ELFUTILS)
add_layer(queries FOLDERS queries LINKS stallscope_store)
add_layer(mcp FOLDERS mcp TEXTS docs/sql.md
  LINKS stallscope_profiler stallscope_queries PkgConfig::MICROHTTPD)

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(stallscope ${cli_sources})
target_link_libraries(stallscope PRIVATE stallscope_mcp)

add_subdirectory(demo)
add_subdirectory(profiler/cuda)

if(STALLSCOPE_FUZZ)
  add_subdirectory(tests/fuzz)
elseif(STALLSCOPE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
