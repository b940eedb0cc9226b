pkg_check_modules(rocksdb REQUIRED IMPORTED_TARGET rocksdb)
pkg_check_modules(lmdb REQUIRED IMPORTED_TARGET lmdb)
pkg_check_modules(hiredis REQUIRED IMPORTED_TARGET hiredis)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(libpq REQUIRED IMPORTED_TARGET libpq)
pkg_check_modules(openblas REQUIRED openblas)

add_executable(cobble-bench
  main.c options.c
  harness/child.c harness/dataset.c harness/machine.c harness/measure.c harness/page_lines.c
  harness/pages.c harness/real_text.c harness/scratch.c harness/table.c harness/traffic.c
  harness/vectors.c
  contenders/client_ranking.c contenders/cobbledb.c contenders/cobbledb_pages.c
  contenders/cobbledb_store.c contenders/disk_floor.c contenders/lmdb.c contenders/multiplier.c
  contenders/openblas.c contenders/redis.c contenders/rocksdb.c contenders/rocksdb_writing.c
  contenders/tcp_floor.c
  cluster/cluster.c cluster/probe.c cluster/proxy.c
  features/feed.c features/posts.c features/ranker.c features/redis_rows.c
  load/dialects.c load/generator.c
  pillar/crawl.c pillar/database.c pillar/pipeline.c pillar/reader.c
  scale/growth.c scale/rig.c scale/writer.c
  suites/affinity.c suites/build.c suites/connections.c suites/features.c suites/freshness.c
  suites/hedging.c suites/ingest.c suites/kernel.c suites/memory.c suites/merging.c
  suites/open_loop.c suites/overload.c suites/pillar_intake.c suites/pillar_latency.c
  suites/pillar_lorry.c suites/reads.c suites/real_pages.c suites/routing.c suites/scale_commits.c
  suites/scale_keys.c suites/scale_partitions.c suites/scale_placement.c suites/select.c
  suites/tiler.c)

# RocksDB's C API cannot tell its version.
target_compile_definitions(cobble-bench PRIVATE ROCKSDB_PACKAGE_VERSION="${rocksdb_VERSION}")
set_source_files_properties(harness/real_text.c
  PROPERTIES COMPILE_DEFINITIONS SOURCE_DIRECTORY="${PROJECT_SOURCE_DIR}")
target_link_libraries(cobble-bench PRIVATE
  cobble_client cobble_ingest PkgConfig::rocksdb PkgConfig::hiredis PkgConfig::jansson
  PkgConfig::libpq PkgConfig::lmdb aio m resolv ${CMAKE_DL_LIBS})

# Only the header: contenders/openblas.c says why it loads the library itself.
target_include_directories(cobble-bench SYSTEM PRIVATE ${openblas_INCLUDE_DIRS})

# The benchmark loads and serves through the program that lies beside it.
if(TARGET cobble)
  add_dependencies(cobble-bench cobble)
endif()
