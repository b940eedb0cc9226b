cobble_embed(prices.inc prices.json)

add_library(cobble_cost STATIC model.c prices.c)
target_include_directories(cobble_cost PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(cobble_cost PUBLIC cobble_ingest PRIVATE m)
