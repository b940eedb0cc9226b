#include "tests/support/cluster.h"

#include "client/source.h"
#include "tests/support/writer.h"

struct test_layout test_full_layout(size_t node_count) {
    struct test_layout layout = {{"our store"}, .node_count = node_count};
    for (size_t n = 0; n < node_count; n++) layout.nodes[n].zone = "";
    for (size_t p = 0; p < TEST_PARTITIONS; p++) layout.replicas[p] = (1U << node_count) - 1;
    return layout;
}

void test_encode_routes(const struct test_layout *layout, struct cobble_buffer *out) {
    struct cobble_route_node nodes[TEST_MAX_NODES];
    struct cobble_route partitions[TEST_PARTITIONS] = {0};
    for (size_t n = 0; n < layout->node_count; n++) {
        const struct test_place *place = &layout->nodes[n];
        uint64_t seed = n;
        nodes[n] = (struct cobble_route_node){.address = place->address.text, .zone = place->zone};
        test_random_fill(&seed, &nodes[n].id, sizeof nodes[n].id);
        for (size_t p = 0; p < TEST_PARTITIONS; p++)
            if (layout->replicas[p] >> n & 1)
                partitions[p].replicas[partitions[p].count++] =
                    (struct cobble_route_replica){(uint16_t)n, (uint8_t)place->standing};
    }
    struct cobble_table_routes table = {TEST_TABLE, TEST_PARTITION_BITS, partitions};
    struct cobble_routes routes = {{0}, layout->store, nodes, layout->node_count, &table, 1};
    cobble_routes_encode(&routes, out);
}

size_t test_partition_of(struct cobble_slice key) {
    return cobble_partition_of(cobble_key_hash(key), TEST_PARTITION_BITS);
}

void test_cluster_start(struct test_cluster *cluster) {
    cluster->bulletin = (struct cobble_bulletin){cluster->layout.store, PTHREAD_MUTEX_INITIALIZER};
    for (size_t n = 0; n < cluster->layout.node_count; n++) {
        if (cluster->layout.nodes[n].address.text[0]) continue;
        cluster->nodes[n].bulletin = &cluster->bulletin;
        serving_start(&cluster->nodes[n]);
        cluster->layout.nodes[n].address = cluster->nodes[n].address;
    }
    struct cobble_buffer routes = {0};
    test_encode_routes(&cluster->layout, &routes);
    cobble_bulletin_post(&cluster->bulletin, cobble_buffer_slice(&routes),
                         cobble_now(serving_env()));
    cobble_buffer_free(&routes);
}

void test_cluster_start_router(struct test_cluster *cluster, struct serving_server *router) {
    assert_ok(cobble_source_open_routed(serving_env(), &(struct cobble_options){0},
                                        &cluster->routing, &test_error));
    assert_ok(cobble_atlas_offer(cluster->routing->atlas,
                                 cobble_buffer_slice(&cluster->bulletin.routes), 0, &test_error));
    router->cluster = cluster->routing;
    serving_start(router);
}

void test_cluster_stop(struct test_cluster *cluster) {
    cobble_close(cluster->routing);
    for (size_t n = 0; n < cluster->layout.node_count; n++)
        if (cluster->nodes[n].server) serving_stop(&cluster->nodes[n]);
    cobble_buffer_free(&cluster->bulletin.routes);
    *cluster = (struct test_cluster){0};
}
