find_package(OpenSSL REQUIRED)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)

add_library(cobble_ingest STATIC
  alter.c batch.c gather.c haul.c json_file.c key_schema.c load.c lorry.c merge_policy.c merge_task.c
  merger.c rows.c run_merge.c run_writer.c sorter.c transaction.c)
target_link_libraries(cobble_ingest PUBLIC cobble_input cobble_meta PkgConfig::jansson PRIVATE OpenSSL::Crypto)
add_subdirectory(pillar)
add_subdirectory(features)
