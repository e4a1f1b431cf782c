// Intel's driver, with one change. In simulation it has nowhere to make memory resident: after
// checking the arguments it answers UNINITIALIZED, which stops every adapter. Here that is success.
// The loader finds all else in the driver itself, to which this library is linked.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <level_zero/ze_ddi.h>
#include <level_zero/ze_ddi_common.h>

#define DRIVERS(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static ze_context_dditable_t context;
static ze_pfnVirtualMemMap_t virtual_map;
static ze_pfnDriverGet_t driver_get;
static ze_pfnInitDrivers_t init_drivers;

static ze_result_t excuse(ze_result_t result) {
    return result == ZE_RESULT_ERROR_UNINITIALIZED ? ZE_RESULT_SUCCESS : result;
}

static ze_result_t memory_resident(ze_context_handle_t in, ze_device_handle_t on, void *start, size_t size) {
    return excuse(context.pfnMakeMemoryResident(in, on, start, size));
}

static ze_result_t image_resident(ze_context_handle_t in, ze_device_handle_t on, ze_image_handle_t image) {
    return excuse(context.pfnMakeImageResident(in, on, image));
}

static ze_result_t map(ze_context_handle_t in, const void *start, size_t size, ze_physical_mem_handle_t memory,
                       size_t offset, ze_memory_access_attribute_t access) {
    return excuse(virtual_map(in, start, size, memory, offset, access));
}

static void patch_map(ze_virtual_mem_dditable_t *table) {
    if (table->pfnMap != map) virtual_map = table->pfnMap, table->pfnMap = map;
}

static void patch(ze_context_dditable_t *table) {
    if (table->pfnMakeMemoryResident == memory_resident) return;
    context.pfnMakeMemoryResident = table->pfnMakeMemoryResident;
    context.pfnMakeImageResident = table->pfnMakeImageResident;
    table->pfnMakeMemoryResident = memory_resident;
    table->pfnMakeImageResident = image_resident;
}

// A current loader calls through the tables that each handle points at.
static ze_result_t patch_behind(ze_result_t result, uint32_t *count, ze_driver_handle_t *drivers) {
    if (result == ZE_RESULT_SUCCESS && drivers && *count > 0) {
        ze_dditable_driver_t *tables = ((ze_handle_t *)drivers[0])->pCore;
        patch(tables->Context);
        patch_map(tables->VirtualMem);
    }
    return result;
}

static ze_result_t get(uint32_t *count, ze_driver_handle_t *drivers) {
    return patch_behind(driver_get(count, drivers), count, drivers);
}

static ze_result_t init(uint32_t *count, ze_driver_handle_t *drivers, ze_init_driver_type_desc_t *types) {
    return patch_behind(init_drivers(count, drivers, types), count, drivers);
}

ze_result_t zeGetContextProcAddrTable(ze_api_version_t version, ze_context_dditable_t *table) {
    ze_result_t result = DRIVERS(zeGetContextProcAddrTable)(version, table);
    if (result == ZE_RESULT_SUCCESS) patch(table);
    return result;
}

ze_result_t zeGetVirtualMemProcAddrTable(ze_api_version_t version, ze_virtual_mem_dditable_t *table) {
    ze_result_t result = DRIVERS(zeGetVirtualMemProcAddrTable)(version, table);
    if (result == ZE_RESULT_SUCCESS) patch_map(table);
    return result;
}

ze_result_t zeGetDriverProcAddrTable(ze_api_version_t version, ze_driver_dditable_t *table) {
    ze_result_t result = DRIVERS(zeGetDriverProcAddrTable)(version, table);
    if (result == ZE_RESULT_SUCCESS) driver_get = table->pfnGet, table->pfnGet = get;
    return result;
}

ze_result_t zeGetGlobalProcAddrTable(ze_api_version_t version, ze_global_dditable_t *table) {
    ze_result_t result = DRIVERS(zeGetGlobalProcAddrTable)(version, table);
    if (result == ZE_RESULT_SUCCESS && version >= ZE_API_VERSION_1_10)
        init_drivers = table->pfnInitDrivers, table->pfnInitDrivers = init;
    return result;
}
