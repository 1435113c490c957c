/* kiln buffers */
#include <inttypes.h>

#include "client/cli/npy.h"

typedef struct {
    const char *name, *path;
    const char *type, *shape;
    bool host;
} Order;

static void buffers_list(const Order *order) {
    static const Column columns[] = {{"uid"},  {"device"},  {"kind"}, {"size", CELL_BYTES},
                                     {"type"}, {"clients"}, {"name"}, {NULL}};
    (void)order;
    CLEANUP(cli_disconnect) kiln *k = NULL;
    CLEANUP(document_free) Document document = {0};
    msgpack_object_array users = map_array(cli_stats(&k, &document), "users");
    Pack report = {0};
    if (common.json)
        pack_map(&report, NULL);
    pack_array(&report, common.json ? "buffers" : NULL);
    for (uint32_t user = 0; user < users.size; user++) {
        msgpack_object_array names = map_array(&users.ptr[user], "names");
        for (uint32_t i = 0; i < names.size; i++) {
            if (common.connect.pick_device &&
                map_u64(&names.ptr[i], "device") != common.connect.device)
                continue;
            pack_map(&report, NULL);
            pack_u64(&report, "uid", map_u64(&users.ptr[user], "uid"));
            pack_entries(&report, &names.ptr[i]);
            pack_end(&report);
        }
    }
    if (common.json)
        report_print_json(&report);
    else
        report_print_table(&report, columns);
}

kiln *cli_connect_near(const char *name) {
    if (!name || common.connect.pick_device)
        return cli_connect();
    CLEANUP(cli_disconnect) kiln *k = NULL;
    CLEANUP(document_free) Document document = {0};
    msgpack_object_array users = map_array(cli_stats(&k, &document), "users");
    for (uint32_t user = 0; user < users.size; user++) {
        msgpack_object_array names = map_array(&users.ptr[user], "names");
        for (uint32_t i = 0; map_u64(&users.ptr[user], "uid") == geteuid() && i < names.size; i++) {
            if (!str_is(map_str(&names.ptr[i], "name"), name))
                continue;
            if (common.connect.pick_device)
                cli_die(EXIT_USAGE, "'%s' is on several devices; choose one with --device", name);
            common.connect.pick_device = true;
            common.connect.device = (uint32_t)map_u64(&names.ptr[i], "device");
        }
    }
    return cli_connect();
}

const DataType *named_type(kiln *k, const char *name) {
    CLEANUP(document_free) Document document = {0};
    msgpack_object_array names = map_array(cli_call(k, "list", NULL, &document), "names");
    for (uint32_t i = 0; i < names.size; i++)
        if (str_is(map_str(&names.ptr[i], "name"), name))
            return type_find(map_str(&names.ptr[i], "type"));
    return NULL;
}

static void outcome_print(kiln *k, const Order *order, uint64_t size) {
    if (!common.json)
        return;
    Pack report = {0};
    pack_map(&report, NULL);
    pack_text(&report, "name", order->name);
    pack_u64(&report, "device", kiln_device_info(k)->index);
    if (size)
        pack_u64(&report, "size", size);
    report_print_json(&report);
}

static void buffers_put(const Order *order) {
    CLEANUP(array_free) Array array = npy_read(order->path);
    if (order->type)
        array_convert(&array, type_parse(str_from(order->type), "--type"), order->path);
    uint64_t size = array_bytes(&array);
    if (!size)
        cli_die(EXIT_USAGE, "%s is empty", order->path);
    CLEANUP(cli_disconnect) kiln *k = cli_connect();
    kiln_alloc_options options = {sizeof options,
                                  order->host ? KILN_MEMORY_HOST : KILN_MEMORY_DEVICE};
    kiln_buffer buffer;
    cli_check(k, kiln_alloc_with(k, size, &options, &buffer));
    cli_check(k, kiln_write(k, buffer, 0, array.data, size));
    CLEANUP(document_free) Document document = {0};
    Pack fields = {0};
    pack_map(&fields, NULL);
    pack_u64(&fields, "buffer", buffer);
    pack_text(&fields, "name", order->name);
    pack_text(&fields, "type", array.type->name);
    cli_call(k, "publish", &fields, &document);
    outcome_print(k, order, size);
}

static void buffers_get(const Order *order) {
    CLEANUP(array_free)
    Array array = {type_parse(str_from(order->type ? order->type : "u8"), "--type"), 1};
    if (order->shape)
        array_parse_shape(&array, order->shape);
    output_check(order->path);
    CLEANUP(cli_disconnect) kiln *k = cli_connect_near(order->name);
    kiln_buffer buffer;
    cli_check(k, kiln_open(k, order->name, &buffer));
    uint64_t size = kiln_buffer_info(k, buffer)->size;
    const DataType *held = named_type(k, order->name);
    if (held && held != array.type && array.type->size > 1 && held->size > 1)
        cli_die(EXIT_USAGE, "'%s' holds %s, not %s; without --type you get its bytes", order->name,
                held->name, array.type->name);
    if (!order->shape)
        array.shape[0] = size / array.type->size;
    if (array_bytes(&array) != size)
        cli_die(EXIT_USAGE, "'%s' holds %" PRIu64 " bytes, which is not %" PRIu64 " of %s",
                order->name, size, array_count(&array), array.type->numpy);
    array.data = cli_alloc(size, 1);
    cli_check(k, kiln_read(k, buffer, 0, array.data, size));
    npy_write(order->path, &array);
    outcome_print(k, order, size);
}

static void buffers_remove(const Order *order) {
    CLEANUP(cli_disconnect) kiln *k = cli_connect_near(order->name);
    cli_check(k, kiln_remove(k, order->name));
    outcome_print(k, order, 0);
}

int buffers_main(int argc, char **argv) {
    static const char *const names[] = {"list", "put", "get", "remove"};
    static const struct {
        void (*run)(const Order *order);
        size_t operands;
    } actions[] = {{buffers_list, 0}, {buffers_put, 2}, {buffers_get, 2}, {buffers_remove, 1}};
    Order order = {0};
    const Option options[] = {
        {"type", 0, OPTION_TEXT, (void *)&order.type, "TYPE",
         "put: convert to this type; get: the elements' type, by default u8"},
        {"shape", 0, OPTION_TEXT, (void *)&order.shape, "SHAPE", "get: such as 16x1024"},
        {"host", 0, OPTION_FLAG, &order.host, NULL, "put: use pinned host memory"},
        {NULL},
    };
    const Usage usage = {
        "buffers [list | put NAME FILE.npy | get NAME FILE.npy | remove NAME]",
        "Named buffers stay on the device until they are removed or the daemon stops. They have\n"
        "a type but no shape. 'run' and 'correlate' take them as @NAME.",
        options, 0, 3};
    CLEANUP(words_free) Words operands = options_parse(&usage, argc, argv);
    if (!operands.count)
        words_add(&operands, names[0]);
    unsigned action = parse_choice(operands.items[0], "the action", names, COUNT_OF(names));
    if (operands.count != 1 + actions[action].operands)
        cli_die(EXIT_USAGE, "usage: kiln %s", usage.synopsis);
    order.name = operands.items[1];
    order.path = order.name ? operands.items[2] : NULL;
    actions[action].run(&order);
    return EXIT_OK;
}
