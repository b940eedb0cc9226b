find_package(OpenSSL REQUIRED)

add_library(cobble_ingest STATIC
  alter.c batch.c gather.c haul.c key_schema.c load.c lorry.c merge_policy.c merge_task.c
  merger.c rows.c run_merge.c run_writer.c sorter.c transaction.c)
target_link_libraries(cobble_ingest PUBLIC cobble_input cobble_meta PRIVATE OpenSSL::Crypto)
add_subdirectory(pillar)
add_subdirectory(features)
