pkg_check_modules(rdkafka REQUIRED IMPORTED_TARGET rdkafka)

add_library(cobble_features STATIC
  definitions.c event.c event_file.c feature_print.c feeding.c history.c kafka.c landmarks.c ledger.c sighting.c
  sliding.c spool.c tiler.c topic.c)
target_link_libraries(cobble_features PUBLIC cobble_ingest PRIVATE PkgConfig::rdkafka)
