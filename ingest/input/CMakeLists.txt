find_package(simdjson REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)
find_library(csv_library csv REQUIRED)

add_library(cobble_input STATIC
  answer_print.c
  base64.c cells.c chunker.c fields.c file_format.c header.c input.c json.cpp json_file.c
  json_print.c key_list.c page_form.c page_print.c row_form.c row_print.c row_scan.c source.c
  splitter.c time.c transcoder.c vector_file.c
  dynamodb/document.c dynamodb/exports.c dynamodb/folders.c dynamodb/item.c dynamodb/key.c
  dynamodb/line.c dynamodb/number.c)
target_link_libraries(cobble_input
  PUBLIC cobble_format PkgConfig::jansson
  PRIVATE simdjson::simdjson ZLIB::ZLIB PkgConfig::zstd ${csv_library} OpenSSL::Crypto)
