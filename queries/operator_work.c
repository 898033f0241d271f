#include "queries/operator_work.h"

#include <math.h>

#include "store/summary/names.h"

struct arguments {
    const json_t *shapes, *types, *values;
};

static size_t rank_of(const struct arguments *in, size_t input)
{
    return json_array_size(json_array_get(in->shapes, input));
}

/* A negative axis counts from the last. 0 if there is no such axis. */
static double extent(const struct arguments *in, size_t input, long axis)
{
    size_t at = axis < 0 ? rank_of(in, input) - (size_t)-axis : (size_t)axis;

    return fmax(json_number_value(json_array_get(json_array_get(in->shapes, input), at)), 0);
}

/* 0 for what is not a tensor with at least one axis. */
static double elements(const struct arguments *in, size_t input)
{
    double count = rank_of(in, input) ? 1 : 0;

    for (size_t axis = 0; axis < rank_of(in, input); axis++)
        count *= extent(in, input, (long)axis);
    return count;
}

static const char *text_at(const json_t *array, size_t index)
{
    const char *text = json_string_value(json_array_get(array, index));

    return text ? text : "";
}

double type_bytes(const char *type)
{
    if (name_matches(type, "complex"))
        return 0;
    if (name_matches(type, "Float8|char$|^bool$|^byte$"))
        return 1;
    if (name_matches(type, "Half$|BFloat16$|^short"))
        return 2;
    if (name_matches(type, "^double$|^long"))
        return 8;
    return name_matches(type, "^float$|^int$") ? 4 : 0;
}

static double tensor_bytes(const struct arguments *in, size_t input)
{
    return elements(in, input) * type_bytes(text_at(in->types, input));
}

/* The number at `index` in a recorded list such as "[2, 2]"; the last stands for those after it. */
static double listed(const char *list, size_t index)
{
    double value = NAN;

    for (size_t i = 0; i <= index && *list && *list != ']'; i++) {
        char *end;

        value = (double)strtol(list + 1, &end, 10);
        if (end == list + 1)
            return NAN;
        list = end;
    }
    return value;
}

static void product_work(const struct arguments *in, size_t left, struct operator_work *work)
{
    double columns = extent(in, left + 1, -1), inner = extent(in, left, -1);

    if (rank_of(in, left) < 2 || !inner || inner != extent(in, left + 1, -2))
        return;
    work->flops = 2 * elements(in, left) * columns;
    work->bytes = tensor_bytes(in, left) * (1 + columns / inner) + tensor_bytes(in, left + 1) +
                  (left ? tensor_bytes(in, 0) : 0);
}

/* Inputs 0 and 1 are the image and the weights; `padding` is followed by stride and dilation. */
static void convolution_work(const struct arguments *in, size_t padding, struct operator_work *work)
{
    double outputs = extent(in, 0, 0) * extent(in, 1, 0);

    if (rank_of(in, 0) < 3 || rank_of(in, 0) != rank_of(in, 1))
        return;
    for (size_t axis = 2; axis < rank_of(in, 0); axis++) {
        double reach =
            listed(text_at(in->values, padding + 2), axis - 2) * (extent(in, 1, (long)axis) - 1) +
            1;

        outputs *= 1 + floor((extent(in, 0, (long)axis) +
                              2 * listed(text_at(in->values, padding), axis - 2) - reach) /
                             listed(text_at(in->values, padding + 1), axis - 2));
    }
    work->flops = 2 * outputs * elements(in, 1) / extent(in, 1, 0);
    work->bytes = tensor_bytes(in, 0) + tensor_bytes(in, 1) + outputs * type_bytes(work->type);
}

/* Inputs 0 to 2 are the output's gradient, the image and the weights. */
static void convolution_backward_work(const struct arguments *in, struct operator_work *work)
{
    const char *wanted = text_at(in->values, 10);
    int passes = text_starts_with(wanted, "[True") + (strstr(wanted, ", True,") != NULL);

    if (strcmp(text_at(in->values, 7), "False") == 0) /* not transposed */
        work->flops = 2 * passes * elements(in, 0) * elements(in, 2) / extent(in, 2, 0);
}

/* Counts as the FlashAttention papers do: a causal mask halves it, and backward is 2.5 times. */
static void attention_work(const struct arguments *in, size_t query, long sequence_axis,
                           size_t causal, struct operator_work *work)
{
    const char *mask = text_at(in->values, causal);
    double queries = extent(in, query, sequence_axis), keys = extent(in, query + 1, sequence_axis);
    double share = strcmp(mask, "False") == 0                     ? 1
                   : strcmp(mask, "True") == 0 && queries == keys ? 0.5
                                                                  : 0;

    if (rank_of(in, query) == 4 && extent(in, query, -1) == extent(in, query + 2, -1))
        work->flops = (query ? 10 : 4) * elements(in, query) * keys * share;
}

static void pointwise_work(const struct arguments *in, struct operator_work *work)
{
    double output = 0;

    for (size_t input = 0; input < json_array_size(in->shapes); input++) {
        output = fmax(output, tensor_bytes(in, input));
        work->bytes += tensor_bytes(in, input);
    }
    work->bytes += output;
}

struct operator_work operator_work(const char *name, const json_t *attributes)
{
    const struct arguments in = {json_object_get(attributes, "input_dims"),
                                 json_object_get(attributes, "input_types"),
                                 json_object_get(attributes, "concrete_inputs")};
    struct operator_work work = {.type = text_at(in.types, 0)};

    if (name_matches(name, "^aten::mm$|^aten::bmm$|^aten::_scaled_mm$|^aten::_int_mm$"))
        product_work(&in, 0, &work);
    else if (name_matches(name, "^aten::addmm$|^aten::baddbmm$|^aten::_addmm_activation$"))
        product_work(&in, 1, &work);
    else if (name_matches(name, "^aten::cudnn_convolution$"))
        convolution_work(&in, 2, &work);
    else if (name_matches(name, "^aten::miopen_convolution$"))
        convolution_work(&in, 3, &work);
    else if (name_matches(name, "^aten::convolution_backward$"))
        convolution_backward_work(&in, &work);
    else if (name_matches(name, "^aten::_flash_attention_forward$"))
        attention_work(&in, 0, 1, 8, &work);
    else if (name_matches(name, "^aten::_flash_attention_backward$"))
        attention_work(&in, 1, 1, 11, &work);
    else if (name_matches(name, "^aten::_cudnn_attention_forward$"))
        attention_work(&in, 0, 2, 10, &work);
    else if (name_matches(name, "^aten::_cudnn_attention_backward$"))
        attention_work(&in, 1, 2, 14, &work);
    else if (name_matches(name, "^aten::copy_$"))
        work.bytes = tensor_bytes(&in, 0) + tensor_bytes(&in, 1);
    else if (name_matches(name, "^aten::fill_$"))
        work.bytes = tensor_bytes(&in, 0);
    else if (name_matches(
                 name,
                 "::add$|::add_$|::sub$|::sub_$|::mul$|::mul_$|::div$|::div_$|::pow$|::neg$|::exp$|"
                 "::sqrt$|::rsqrt$|::tanh$|::sigmoid$|::gelu$|::silu$|::relu$|::clamp_min$|::clamp_"
                 "min_$|"
                 "::gelu_backward$|::silu_backward$|::tanh_backward$|::threshold_backward$|::_"
                 "softmax$|"
                 "::_log_softmax$|::_softmax_backward_data$|::_log_softmax_backward_data$|::native_"
                 "layer_norm$") &&
             text_starts_with(name, "aten::"))
        pointwise_work(&in, &work);
    if (!(work.flops > 0 && isfinite(work.flops)))
        work.flops = fmax(json_number_value(json_object_get(attributes, "flops")), 0);
    if (!(work.bytes > 0 && isfinite(work.bytes)))
        work.bytes = 0;
    work.precision = name_matches(work.type, "^float$")           ? PRECISION_FP32
                     : name_matches(work.type, "Half$|BFloat16$") ? PRECISION_16_BIT
                     : name_matches(work.type, "Float8")          ? PRECISION_8_BIT
                                                                  : PRECISION_OTHER;
    return work;
}

const struct device_peak *device_peak(const char *name)
{
    /* The first match wins. */
    static const struct device_peak peaks[] = {
        {"MIG|GH200|GB200|Laptop", 0, {0}},
        {"B200", 8000, {0, 75, 1100, 2250, 4500}},
        {"H200 NVL", 4800, {0, 60, 418, 835, 1671}},
        {"H200", 4800, {0, 67, 495, 989, 1979}},
        {"H100 NVL", 3900, {0, 60, 418, 835, 1671}},
        {"H100 PCIe", 2000, {0, 51, 378, 756, 1513}},
        {"H100 80GB HBM3|H100 SXM", 3350, {0, 67, 495, 989, 1979}},
        {"A100-SXM4-80GB", 2039, {0, 19.5, 156, 312, 0}},
        {"A100 80GB PCIe", 1935, {0, 19.5, 156, 312, 0}},
        {"A100-SXM4-40GB|A100-PCIE-40GB", 1555, {0, 19.5, 156, 312, 0}},
        {"A100-|A100$", 0, {0, 19.5, 156, 312, 0}},
        {"V100-SXM2", 900, {0, 15.7, 0, 125, 0}},
        {"V100-PCIE", 900, {0, 14, 0, 112, 0}},
        {"L40S$", 864, {0, 91.6, 183, 362, 733}},
        {" L4$", 300, {0, 30.3, 60, 121, 242}},
        {" A10$", 600, {0, 31.2, 62.5, 125, 0}},
        {" T4$", 320, {0, 8.1, 0, 65, 0}},
        {"RTX 4090$", 1008, {0, 82.6, 82.6, 165, 330}},
        {"MI300X", 5300, {0, 163, 654, 1307, 2615}},
        {"MI325X", 6000, {0, 163, 654, 1307, 2615}},
        {"MI210", 1638, {0, 45.3, 0, 181, 0}},
    };

    for (size_t i = 0; i < COUNT_OF(peaks); i++) {
        if (name_matches(name, peaks[i].words))
            return i ? &peaks[i] : NULL;
    }
    return NULL;
}
