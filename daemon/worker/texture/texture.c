/*
 * Textures. The driver's arrays end with their context, so a texture's texels lie in a shared slab,
 * and the array is only laid over that memory. The handle stores the request as it came. Another
 * worker opens the slab, and lays a new array over it when the texture is next used.
 */
#include "daemon/worker/texture/texture.h"

#include <inttypes.h>

#include "daemon/worker/handlers.h"
#include "daemon/worker/texture/description.h"

enum { VIEW_ALIGNMENT = 512 };

/* The driver's objects. Destroying them waits for every kernel, so they go as warm objects do. */
typedef struct {
    Warm warm;
    CUexternalMemory memory;
    CUmipmappedArray mipmap;
    CUarray arrays[TEXTURE_LEVELS_MAX];
    CUsurfObject surfaces[TEXTURE_LEVELS_MAX];
    CUtexObject object;
    CUdeviceptr viewed; /* where a view's buffer was when these were made */
} Binding;

typedef struct Texture {
    TextureDescription description;
    Slab *slab;       /* NULL for a view */
    Binding *binding; /* NULL until it is first needed */
} Texture;

static void binding_destroy(Warm *warm) {
    Binding *binding = CONTAINER_OF(warm, Binding, warm);
    if (binding->object)
        cu.cuTexObjectDestroy(binding->object);
    for (size_t level = 0; level < TEXTURE_LEVELS_MAX && binding->surfaces[level]; level++)
        cu.cuSurfObjectDestroy(binding->surfaces[level]);
    if (binding->mipmap)
        cu.cuMipmappedArrayDestroy(binding->mipmap);
    if (binding->memory)
        cu.cuDestroyExternalMemory(binding->memory);
    free(binding);
}

static const WarmKind binding_kind = {binding_destroy};

/* What is left for the driver to refuse is a shape that this device cannot hold. */
static bool shape_check(CUresult result, Error *error) {
    if (result == CUDA_ERROR_INVALID_VALUE)
        return fail(error, ERR_LIMIT,
                    "the shape is too large for a texture on this device; its attributes "
                    "maximum_texture* and maximum_surface* give the limits");
    return device_check(result, "make the texture", error);
}

static void view_resource(const TextureDescription *description, CUdeviceptr address,
                          CUDA_RESOURCE_DESC *resource) {
    const CUDA_ARRAY3D_DESCRIPTOR *array = &description->array;
    if (array->Height)
        *resource =
            (CUDA_RESOURCE_DESC){CU_RESOURCE_TYPE_PITCH2D,
                                 .res.pitch2D = {address, array->Format, array->NumChannels,
                                                 array->Width, array->Height, description->pitch}};
    else
        *resource = (CUDA_RESOURCE_DESC){CU_RESOURCE_TYPE_LINEAR,
                                         .res.linear = {address, array->Format, array->NumChannels,
                                                        array->Width * description->texel_size}};
}

static bool array_resource(Task *task, const Texture *texture, Binding *binding,
                           CUDA_RESOURCE_DESC *resource, Error *error) {
    const TextureDescription *description = &texture->description;
    CUDA_EXTERNAL_MEMORY_HANDLE_DESC memory = {CU_EXTERNAL_MEMORY_HANDLE_TYPE_OPAQUE_FD,
                                               .handle.fd = slab_export(task, texture->slab, error),
                                               .size = texture->slab->size};
    if (memory.handle.fd < 0)
        return false;
    if (!device_check(cu.cuImportExternalMemory(&binding->memory, &memory),
                      "open the texture's memory", error)) {
        close(memory.handle.fd); /* the driver takes it over only on success */
        return false;
    }
    CUDA_EXTERNAL_MEMORY_MIPMAPPED_ARRAY_DESC layout = {.arrayDesc = description->array,
                                                        .numLevels = description->levels};
    if (!shape_check(
            cu.cuExternalMemoryGetMappedMipmappedArray(&binding->mipmap, binding->memory, &layout),
            error))
        return false;
    for (uint32_t level = 0; level < description->levels; level++) {
        *resource = (CUDA_RESOURCE_DESC){CU_RESOURCE_TYPE_ARRAY};
        if (!device_check(
                cu.cuMipmappedArrayGetLevel(&resource->res.array.hArray, binding->mipmap, level),
                "find the texture's level", error) ||
            !device_check(cu.cuSurfObjectCreate(&binding->surfaces[level], resource),
                          "make the surface", error))
            return false;
        binding->arrays[level] = resource->res.array.hArray;
    }
    if (description->levels > 1)
        *resource =
            (CUDA_RESOURCE_DESC){CU_RESOURCE_TYPE_MIPMAPPED_ARRAY, .res.mipmap = {binding->mipmap}};
    return true;
}

static bool binding_fill(Task *task, const Texture *texture, Binding *binding, Error *error) {
    CUDA_RESOURCE_DESC resource;
    if (texture->description.is_view)
        view_resource(&texture->description, binding->viewed, &resource);
    else if (!array_resource(task, texture, binding, &resource, error))
        return false;
    return shape_check(
        cu.cuTexObjectCreate(&binding->object, &resource, &texture->description.sampler, NULL),
        error);
}

static bool view_locate(Client *client, const TextureDescription *description, CUdeviceptr *address,
                        Error *error) {
    uint64_t size[3];
    texture_level_size(description, 0, size);
    if (!client_range(client, description->view.buffer, description->view.offset,
                      (size[1] - 1) * description->pitch + size[0], address, error))
        return fail_within(error, "the texture's buffer");
    return *address % VIEW_ALIGNMENT == 0 ||
           fail(error, ERR_BAD_ARGUMENT, "view: the offset must be a multiple of %d bytes",
                VIEW_ALIGNMENT);
}

/* An empty binding, or NULL. Let go of it with warm_put. */
static Binding *binding_new(Client *client, Error *error) {
    Stream *stream = NULL;
    if (!device_require(cu.cuTexObjectCreate, "textures", error) ||
        !client_stream(client, false, 0, &stream, error))
        return NULL;
    Binding *binding = calloc(1, sizeof *binding);
    if (binding)
        warm_insert(&binding->warm, &binding_kind, NULL, 0, false, stream);
    else
        (void)fail_memory(error);
    return binding;
}

/* Makes the driver's objects, unless they exist and a view's buffer is still where it was. */
static bool texture_bind(Client *client, Texture *texture, Error *error) {
    CUdeviceptr viewed = 0;
    if (texture->description.is_view && !view_locate(client, &texture->description, &viewed, error))
        return false;
    if (texture->binding && texture->binding->viewed == viewed)
        return true;
    Binding *binding = binding_new(client, error);
    if (!binding)
        return false;
    binding->viewed = viewed;
    if (!binding_fill(&client->task, texture, binding, error)) {
        warm_put(&binding->warm, NULL);
        return false;
    }
    if (texture->binding)
        warm_put(&texture->binding->warm, client->stream);
    texture->binding = binding;
    return true;
}

static bool texture_find(Client *client, uint64_t handle, Texture **texture, Error *error) {
    Object *object = NULL;
    if (!object_find(client, handle, &texture_class, &object, error))
        return false;
    *texture = object->texture;
    return texture_bind(client, *texture, error);
}

static bool level_check(const Texture *texture, uint32_t level, Error *error) {
    if (texture->description.is_view)
        return fail(error, ERR_BAD_ARGUMENT,
                    "the texture is a view and has no texels of its own; use its buffer");
    return level < texture->description.levels ||
           fail(error, ERR_BAD_ARGUMENT, "level: expected 0 to %u, got %u",
                texture->description.levels - 1, level);
}

bool client_texture_level(Client *client, uint64_t handle, uint32_t level, TextureLevel *found,
                          Error *error) {
    Texture *texture = NULL;
    if (!texture_find(client, handle, &texture, error) || !level_check(texture, level, error))
        return false;
    *found = (TextureLevel){texture->binding->arrays[level], texture->description.texel_size};
    texture_level_size(&texture->description, level, found->size);
    return true;
}

bool texture_argument_write(Client *client, const Param *param, Value argument, void *out,
                            Error *error) {
    TextureArgument fields;
    Texture *texture = NULL;
    if (!texture_argument_decode(argument, &fields, error))
        return false;
    if (fields.has.texture && (fields.has.surface || fields.has.level))
        return fail(error, ERR_BAD_ARGUMENT, "expected {texture} or {surface, level?}");
    if (param->size != sizeof(CUtexObject) || param->pointer || param->kind == PARAM_FLOAT)
        return fail(error, ERR_BAD_ARGUMENT,
                    "a texture fits only a cudaTextureObject_t or a cudaSurfaceObject_t");
    if (!texture_find(client, fields.has.texture ? fields.texture : fields.surface, &texture,
                      error) ||
        (!fields.has.texture && !level_check(texture, fields.level, error)))
        return false;
    uint64_t object =
        fields.has.texture ? texture->binding->object : texture->binding->surfaces[fields.level];
    memcpy(out, &object, sizeof object);
    return true;
}

/* An array whose mapping is deferred has no memory, but tells how much it would take. */
static bool texels_measure(Client *client, const TextureDescription *description, uint64_t *size,
                           Error *error) {
    CUDA_ARRAY3D_DESCRIPTOR array = description->array;
    array.Flags |= CUDA_ARRAY3D_DEFERRED_MAPPING;
    Binding *probe = binding_new(client, error);
    if (!probe)
        return false;
    CUDA_ARRAY_MEMORY_REQUIREMENTS needs = {0};
    bool measured =
        shape_check(cu.cuMipmappedArrayCreate(&probe->mipmap, &array, description->levels),
                    error) &&
        device_check(cu.cuMipmappedArrayGetMemoryRequirements(&needs, probe->mipmap,
                                                              task_device(&client->task)->handle),
                     "measure the texture", error);
    warm_put(&probe->warm, NULL);
    *size = needs.size;
    return measured;
}

static bool texels_allocate(Client *client, Object *object, Error *error) {
    Texture *texture = object->texture;
    uint64_t size = 0;
    Stream *stream = NULL;
    if (!texels_measure(client, &texture->description, &size, error) ||
        !client_prepare_memory(client, &stream, error) ||
        !slab_create_shared(&client->task, size, false, -1, &texture->slab, error))
        return false;
    object->entry.slab = texture->slab->id;
    object->entry.shared = true;
    return stream_fill(stream, texture->slab->address, texture->slab->size, (Str){"", 1}, error) &&
           client_memory_prepared(client, error);
}

static bool texture_create(Object *object, const TextureRequest *request, Error *error) {
    object->texture = calloc(1, sizeof *object->texture);
    return object->texture ? texture_describe(request, &object->texture->description, error)
                           : fail_memory(error);
}

static bool texture_store(Client *client, Object *object, const TextureRequest *request,
                          Error *error) {
    CLEANUP(pack_free) Pack pack = {0};
    pack_map(&pack, NULL);
    pack_object(&pack, "texels", request->texels);
    if (request->has.sampler)
        pack_object(&pack, "sampler", request->sampler);
    pack_finish(&pack);
    return pack.failed
               ? fail_memory(error)
               : state_put_blob(&client->state, &object->entry, (Str){0}, pack_bytes(&pack), error);
}

bool handle_texture(Client *client, const TextureRequest *request, Pack *result, Error *error) {
    Object *object = object_new(client, &texture_class, error);
    if (!object)
        return false;
    if (!texture_create(object, request, error) ||
        (!object->texture->description.is_view && !texels_allocate(client, object, error)) ||
        !texture_bind(client, object->texture, error) ||
        !texture_store(client, object, request, error)) {
        object_discard(client, object);
        return false;
    }
    object_publish(client, object, result, "texture");
    return true;
}

static bool texture_restore(Client *client, Object *object, Error *error) {
    CLEANUP(pointer_free) char *blob = state_get_blob(&client->state, &object->entry, error);
    CLEANUP(document_free) Document document = {0};
    TextureRequest request;
    return blob && document_parse(&document, (Str){blob, object->entry.size}, error) &&
           texture_request_decode(&document.root, &request, error) &&
           texture_create(object, &request, error) &&
           (object->texture->description.is_view ||
            slab_open(&client->task, object->entry.slab, true, &object->texture->slab, error));
}

static void texture_release(Client *client, Object *object, Stream *last) {
    Texture *texture = object->texture;
    if (!texture)
        return;
    if (texture->binding)
        warm_put(&texture->binding->warm, last);
    slab_release(&client->task, texture->slab, last);
    free(texture);
}

const ObjectClass texture_class = {OBJECT_TEXTURE, "a texture", true, texture_restore,
                                   texture_release};
