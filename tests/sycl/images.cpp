// Images, samplers, and copies of bindless images. The software GPU runs no kernel on the latter.
// presets: bmg dg2 tgllp

#include "cases.hpp"

using order = sycl::image_channel_order;
using type = sycl::image_channel_type;
constexpr auto reading = sycl::access::mode::read, writing = sycl::access::mode::write;

static sycl::float4 sample(sycl::queue &queue, sycl::image<2> &image, sycl::sampler sampler, sycl::float2 at) {
  Usm<sycl::float4> out{queue, {sycl::float4{-1}}};
  auto done = queue.submit([&](sycl::handler &handler) {
    auto pixels = image.get_access<sycl::float4, reading>(handler);
    handler.single_task([=, out = out.data] { *out = pixels.read(at, sampler); });
  });
  return out.read({done})[0];
}

static sycl::sampler sampler(sycl::addressing_mode addressing, sycl::filtering_mode filtering = sycl::filtering_mode::nearest) {
  bool wraps = addressing == sycl::addressing_mode::repeat || addressing == sycl::addressing_mode::mirrored_repeat;
  using mode = sycl::coordinate_normalization_mode;
  return {wraps ? mode::normalized : mode::unnormalized, addressing, filtering};
}

static bool is_near(sycl::float4 a, sycl::float4 b) {
  return std::abs(a.x() - b.x()) + std::abs(a.y() - b.y()) + std::abs(a.z() - b.z()) + std::abs(a.w() - b.w()) < 0.02f;
}

static int coordinates(sycl::id<1> i) { return i[0]; }
static sycl::int2 coordinates(sycl::id<2> i) { return {i[0], i[1]}; }
static sycl::int4 coordinates(sycl::id<3> i) { return {i[0], i[1], i[2], 0}; }

template <int dimensions> void add(sycl::queue &queue, sycl::image<dimensions> &from, sycl::image<dimensions> &to, int amount) {
  queue.submit([&](sycl::handler &handler) {
    auto in = from.template get_access<sycl::int4, reading>(handler);
    auto out = to.template get_access<sycl::int4, writing>(handler);
    handler.parallel_for(from.get_range(), [=](sycl::id<dimensions> i) {
      out.write(coordinates(i), in.read(coordinates(i)) + amount);
    });
  });
}

template <typename T, int dimensions> void check_add(sycl::queue &queue, type channels, sycl::range<dimensions> size) {
  std::vector<T> in = counting<T>(4 * size.size(), -60), out(in.size());
  {
    sycl::image<dimensions> first{static_cast<const void *>(in.data()), order::rgba, channels, size};
    sycl::image<dimensions> middle{order::rgba, channels, size}, last{out.data(), order::rgba, channels, size};
    add(queue, first, middle, 1);
    add(queue, middle, last, 2);
  }
  CHECK_SAME(out, counting<T>(in.size(), -57));
}

QUEUE_CASE(odd_sizes_in_each_dimension) {
  check_add<int>(queue, type::signed_int32, sycl::range{7});
  check_add<int>(queue, type::signed_int32, sycl::range{5, 3});
  check_add<int>(queue, type::signed_int32, sycl::range{3, 2, 5});
}

QUEUE_CASE(a_single_pixel) {
  check_add<int>(queue, type::signed_int32, sycl::range{1});
  check_add<int>(queue, type::signed_int32, sycl::range{1, 1});
  check_add<int>(queue, type::signed_int32, sycl::range{1, 1, 1});
}

QUEUE_CASE(narrow_channels) {
  check_add<int8_t>(queue, type::signed_int8, sycl::range{5, 3});
  check_add<int16_t>(queue, type::signed_int16, sycl::range{5, 3});
}

QUEUE_CASE(padded_rows_are_read) {
  std::vector<int> in = counting(2 * 16), out(2 * 12), right = counting(12, 1), second_row = counting(12, 17);
  {
    sycl::image<2> from{in.data(), order::rgba, type::signed_int32, {3, 2}, sycl::range{16 * sizeof(int)}};
    sycl::image<2> to{out.data(), order::rgba, type::signed_int32, {3, 2}};
    add(queue, from, to, 1);
  }
  right.insert(right.end(), second_row.begin(), second_row.end());
  CHECK_SAME(out, right);
}

QUEUE_CASE(the_host_reads_and_writes_between_kernels) {
  sycl::image<2> a{order::rgba, type::signed_int32, {1, 1}}, b{order::rgba, type::signed_int32, {1, 1}};
  for (int value : {10, 20}) {
    a.get_access<sycl::int4, writing>().write(sycl::int2{0, 0}, sycl::int4{value});
    add(queue, a, b, 1);
    CHECK(b.get_access<sycl::int4, reading>().read(sycl::int2{0, 0}).w() == value + 1);
  }
}

CASE(samplers_address_and_filter) {
  auto queue = cases::queue();
  std::vector<sycl::float4> pixels{sycl::float4{1}, sycl::float4{2}, sycl::float4{4}, sycl::float4{8}};
  sycl::image<2> image{pixels.data(), order::rgba, type::fp32, {4, 1}};
  using mode = sycl::addressing_mode;
  auto at = [&](float x, sycl::sampler how) { return sample(queue, image, how, {x, 0.5f}).x(); };
  CHECK(at(2.5f, sampler(mode::none)) == 4);
  CHECK(at(9, sampler(mode::clamp_to_edge)) == 8);
  CHECK(at(9, sampler(mode::clamp)) == 0);
  CHECK(at(1.125f, sampler(mode::repeat)) == 1);
  CHECK(at(1.125f, sampler(mode::mirrored_repeat)) == 8);
  CHECK(at(2, sampler(mode::clamp_to_edge, sycl::filtering_mode::linear)) == 3);
}

static sycl::float4 pixel_of(order channels) {
  auto queue = cases::queue();
  uint8_t bytes[] = {51, 102, 153, 204};
  sycl::image<2> image{bytes, channels, type::unorm_int8, {1, 1}};
  return sample(queue, image, sampler(sycl::addressing_mode::none), {0.5f, 0.5f});
}

CASE(rgba_is_read) { CHECK(is_near(pixel_of(order::rgba), {.2f, .4f, .6f, .8f})); }
CASE(bgra_is_read) { CHECK(is_near(pixel_of(order::bgra), {.6f, .4f, .2f, .8f})); }
CASE(r_is_read) { CHECK(is_near(pixel_of(order::r), {.2f, 0.f, 0.f, 1.f})); }
CASE(rg_is_read) { CHECK(is_near(pixel_of(order::rg), {.2f, .4f, 0.f, 1.f})); }

CASE(the_padding_of_rgx_is_not_blue) {
  sycl::float4 pixel;
  auto refusal = thrown_by([&] { pixel = pixel_of(order::rgx); });
  CHECK(refusal || is_near(pixel, {.2f, .4f, 0.f, 1.f}));
}

template <typename T> void check_bindless_copies(sycl::queue &queue, const ext::image_descriptor &shape) {
  NEEDS(queue.get_device().has(sycl::aspect::ext_oneapi_bindless_images));
  size_t count = shape.width * std::max<size_t>(shape.height, 1) * std::max<size_t>(shape.depth, 1) * shape.num_channels;
  std::vector<T> in = counting<T>(count, 1), out(count);
  ext::image_mem first{shape, queue}, second{shape, queue};
  auto written = queue.ext_oneapi_copy(in.data(), first.get_handle(), shape);
  auto copied = queue.ext_oneapi_copy(first.get_handle(), shape, second.get_handle(), shape, written);
  queue.ext_oneapi_copy(second.get_handle(), out.data(), shape, copied).wait();
  CHECK_SAME(out, in);
}

QUEUE_CASE(bindless_images_of_odd_sizes_are_copied) {
  check_bindless_copies<uint8_t>(queue, {sycl::range{7}, 1, type::unsigned_int8});
  check_bindless_copies<short>(queue, {sycl::range{5, 3}, 2, type::signed_int16});
  check_bindless_copies<float>(queue, {sycl::range{3, 2, 5}, 4, type::fp32});
}

QUEUE_CASE(a_rectangle_of_a_bindless_image_is_copied) {
  NEEDS(queue.get_device().has(sycl::aspect::ext_oneapi_bindless_images));
  ext::image_descriptor shape{sycl::range{5, 3}, 1, type::signed_int32};
  std::vector<int> in = counting(15), out(15);
  ext::image_mem image{shape, queue};
  auto written = queue.ext_oneapi_copy(in.data(), image.get_handle(), shape);
  queue.ext_oneapi_copy(image.get_handle(), {2, 1, 0}, shape, out.data(), {1, 0, 0}, {5, 3, 1}, {3, 2, 1}, written).wait();
  CHECK_SAME(out, {0, 7, 8, 9, 0, 0, 12, 13, 14, 0, 0, 0, 0, 0, 0});
}
