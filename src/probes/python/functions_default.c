#include "probes/python/functions.h"
#include "probes/python/modules.h"
#include "probes/python/timed.h"

#define TIMED(name, activity)                               \
    {                                                       \
        {name, sizeof(name) - 1}, ACTIVITY_##activity, true \
    }

/* None runs often, and none is what the PyTorch or MindSpore probe shows as a phase. */
static struct timed_name defaults[] = {
    TIMED("torch:save", IO),
    TIMED("torch.jit:save", IO),
    TIMED("torch.distributed.checkpoint:save", IO),
    TIMED("torch.distributed.checkpoint:save_state_dict", IO),
    TIMED("torch.distributed.checkpoint:async_save", IO),
    TIMED("torch.cuda:synchronize", DEVICE_WAIT),
    TIMED("torch.cuda:Stream.synchronize", DEVICE_WAIT),
    TIMED("torch.cuda:Event.synchronize", DEVICE_WAIT),
    TIMED("torch.accelerator:synchronize", DEVICE_WAIT),
    TIMED("safetensors.torch:save_file", IO),
    TIMED("safetensors.numpy:save_file", IO),

    TIMED("torch_npu.npu:synchronize", DEVICE_WAIT),
    TIMED("torch_npu.npu:Stream.synchronize", DEVICE_WAIT),
    TIMED("torch_npu.npu:Event.synchronize", DEVICE_WAIT),
    /* These make a stream wait, not the host. */
    TIMED("torch_npu.npu:Stream.wait_event", NONE),
    TIMED("torch_npu.npu:Stream.wait_stream", NONE),
    TIMED("torch_npu.npu:Event.wait", NONE),

    TIMED("megatron.core.pipeline_parallel.schedules:forward_step", NONE),
    TIMED("megatron.core.pipeline_parallel.schedules:backward_step", NONE),
    TIMED("megatron.core.rerun_state_machine:RerunDataIterator.__next__", LOADER),
    TIMED("megatron.core.dist_checkpointing:save", IO),
    TIMED("megatron.training.training:train_step", NONE),
    TIMED("megatron.training.checkpointing:save_checkpoint", IO),
    TIMED("megatron.checkpointing:save_checkpoint", IO),

    TIMED("deepspeed.runtime.engine:DeepSpeedEngine.forward", NONE),
    TIMED("deepspeed.runtime.engine:DeepSpeedEngine.backward", NONE),
    TIMED("deepspeed.runtime.engine:DeepSpeedEngine.step", NONE),
    TIMED("deepspeed.runtime.engine:DeepSpeedEngine.save_checkpoint", IO),
    TIMED("deepspeed.runtime.engine:DeepSpeedEngine.save_16bit_model", IO),
    TIMED("deepspeed.runtime.pipe.engine:PipelineEngine._exec_forward_pass", NONE),
    TIMED("deepspeed.runtime.pipe.engine:PipelineEngine._exec_backward_pass", NONE),
    TIMED("deepspeed.runtime.pipe.engine:PipelineEngine._next_batch", LOADER),
    TIMED("deepspeed.runtime.dataloader:DeepSpeedDataLoader.__next__", LOADER),

    TIMED("mindspore.train.serialization:save_checkpoint", IO),
    TIMED("mindspore.runtime:synchronize", DEVICE_WAIT),
    TIMED("mindspore.runtime:Stream.synchronize", DEVICE_WAIT),
    TIMED("mindspore.runtime:Event.synchronize", DEVICE_WAIT),
};

static void on_module_ended(PyObject *globals, struct text module)
{
    for (size_t i = 0; i < COUNT_OF(defaults); i++) {
        struct text name = defaults[i].name;
        if (name.size > module.size && name.data[module.size] == ':' &&
            memcmp(name.data, module.data, module.size) == 0)
            python_time_function(&defaults[i],
                                 python_look_up(globals, name.data + module.size + 1));
    }
}

void python_default_functions_start(void)
{
    static struct module_listener listener = {.ended = on_module_ended};
    python_listen_to_modules(&listener);
}
