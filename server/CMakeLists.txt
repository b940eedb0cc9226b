pkg_check_modules(server_libraries REQUIRED IMPORTED_TARGET jansson libmicrohttpd>=0.9.75 zlib)

add_library(cobble_server STATIC
  connection.c exchange.c guard.c intake.c loop.c port.c relay.c server.c tokens.c triage.c
  cluster/chores.c cluster/disk.c cluster/fetcher.c cluster/node.c cluster/plan.c cluster/router.c
  cluster/scrubber.c)
target_link_libraries(cobble_server PUBLIC cobble_client cobble_ingest PkgConfig::server_libraries)
add_subdirectory(doors)
add_subdirectory(monitor)
