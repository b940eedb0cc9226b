pkg_check_modules(libpq REQUIRED IMPORTED_TARGET libpq>=14)
pkg_check_modules(libssl REQUIRED IMPORTED_TARGET libssl)

# The files that follow `output` become an array of C strings.
function(cobble_embed output)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  foreach(file ${ARGN})
    file(READ ${file} hex HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" escaped ${hex})
    string(APPEND strings "\"${escaped}\",\n")
  endforeach()
  file(CONFIGURE OUTPUT ${output} CONTENT "@strings@" @ONLY)
endfunction()

# Likewise the SQL files of a folder, in the order of their numbers.
function(cobble_embed_sql folder output)
  file(GLOB files CONFIGURE_DEPENDS ${folder}/*.sql)
  list(SORT files COMPARE NATURAL)
  cobble_embed(${output} ${files})
endfunction()
cobble_embed_sql(cluster/schema migrations.inc)

add_library(cobble_meta STATIC
  catalogue.c deletions.c directory.c edit.c feed.c manifest_write.c sweep.c tiling.c
  cluster/await.c cluster/catalogue.c cluster/collect.c cluster/control.c cluster/diagnosis.c
  cluster/fragments.c cluster/leases.c cluster/members.c cluster/object_fs.c cluster/pg.c
  cluster/pg_values.c cluster/placement.c cluster/replicas.c cluster/schema.c cluster/state.c
  cluster/tables.c)
target_include_directories(cobble_meta PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(cobble_meta PUBLIC cobble_engine cobble_objects PRIVATE PkgConfig::libpq PkgConfig::libssl)
