target_sources(cobble_server PRIVATE
  desk.c doors.c doorway.c
  dynamodb/door.c dynamodb/operations.c dynamodb/projection.c dynamodb/request.c dynamodb/signature.c
  http/door.c http/feast.c http/host.c http/json_body.c http/json_reads.c http/routes.c http/tls_relay.c
  resp/commands.c resp/door.c resp/link.c resp/parser.c resp/reads.c resp/session.c resp/spelling.c)
