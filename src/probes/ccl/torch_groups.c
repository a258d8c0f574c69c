#include "probes/ccl/torch_groups.h"

#include <dlfcn.h>
#include <stdlib.h>

#include "probes/python/api.h"
#include "probes/python/lifetime.h"

/*
 * It defines no function, which Dynamo might trace. It reads the variables only of frames that
 * have a group, since before Python 3.13 that keeps a copy of them alive.
 */
static const char search[] =
    "import sys\n"
    "c10d = sys.modules['torch.distributed.distributed_c10d']\n"
    "frame, peer = sys._getframe(), None\n"
    "for _ in range(8):\n"
    "    frame = frame.f_back\n"
    "    code = frame.f_code\n"
    "    in_c10d = frame.f_globals.get('__name__', '').endswith('distributed_c10d')\n"
    "    if in_c10d and code.co_name == '_new_process_group_helper':\n"
    "        v = frame.f_locals\n"
    "        name, ranks = v['group_name'], v['global_ranks_in_group'] or range(v['group_size'])\n"
    "        break\n"
    "    if in_c10d and code.co_name == 'split_group':\n"
    "        v = frame.f_locals\n"
    "        name = v['group_name']\n"
    "        ranks = map(v['parent_group_to_global_ranks'].get, v['my_group'])\n"
    "        break\n"
    "    for variable in variables:\n"
    "        group = False\n"
    "        if variable in code.co_varnames + code.co_cellvars:\n"
    "            group = frame.f_locals.get(variable, False)\n"
    "        if group is None and in_c10d:\n"
    "            group = c10d._world.default_pg\n"
    "        for known, name in list(c10d._world.pg_names.items()):\n"
    "            if known is group or isinstance(group, str) and group == name:\n"
    "                places = c10d._world.pg_group_ranks[known]\n"
    "                break\n"
    "        else:\n"
    "            continue\n"
    "        break\n"
    "    else:\n"
    "        continue\n"
    "    ranks = sorted(places, key=places.get)\n"
    "    if in_c10d and code.co_name in ('send', 'isend', 'recv', 'irecv'):\n"
    "        end = 'dst' if 'send' in code.co_name else 'src'\n"
    "        place = frame.f_locals.get('group_' + end)\n"
    "        peer = frame.f_locals.get(end) if place is None else ranks[place]\n"
    "    break\n"
    "found = str(name), list(map(int, ranks)), -1 if peer is None else int(peer)\n";

/* Those in which a caller may hold its group. */
#define OF_CALLERS "variables = 'group_name', 'process_group', 'group', 'pg'"
#define OF_NO_CALLER "variables = ()"

static int integer_of(PyObject *borrowed)
{
    py.Py_IncRef(borrowed);
    return (int)python_take_integer(borrowed);
}

static void read_found(PyObject *found, struct group_description *group)
{
    PyObject *ranks = py.PyTuple_GetItem(found, 1);
    ssize_t count = py.PyList_Size(ranks);
    if (count < 1 || !(group->ranks = calloc((size_t)count, sizeof(int))))
        return;
    for (; group->count < count; group->count++)
        group->ranks[group->count] = integer_of(py.PyList_GetItem(ranks, group->count));
    text_copy(group->name, sizeof group->name, python_text(py.PyTuple_GetItem(found, 0)));
    group->peer = integer_of(py.PyTuple_GetItem(found, 2));
}

static void ask_python(const char *variables, struct group_description *group)
{
    if (!python_loaded_module("torch.distributed.distributed_c10d"))
        return;
    PyObject *globals = python_new_globals();
    if (!globals)
        return;
    py.Py_DecRef(python_evaluate(variables, PYTHON_FILE_INPUT, globals));
    py.Py_DecRef(python_evaluate(search, PYTHON_FILE_INPUT, globals));
    PyObject *found = py.PyDict_GetItemString(globals, "found");
    if (found)
        read_found(found, group);
    /* Its own frame may be among them, and the circle would keep the job's frames alive. */
    py.Py_DecRef(py.PyObject_CallMethod(globals, "clear", NULL));
    py.PyErr_Clear();
    py.Py_DecRef(globals);
}

static struct group_description find_group(const char *variables)
{
    struct group_description group = {.peer = -1};
    void *(*this_thread)(void) = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    int (*take)(void) = dlsym(RTLD_DEFAULT, "PyGILState_Ensure");
    void (*release)(int) = dlsym(RTLD_DEFAULT, "PyGILState_Release");
    dlerror();
    if (!this_thread || !take || !release || python_is_shutting_down() || !this_thread())
        return group;
    int held = take();
    if (python_load())
        ask_python(variables, &group);
    release(held);
    return group;
}

struct group_description torch_group_at_hand(void)
{
    return find_group(OF_CALLERS);
}

struct group_description torch_group_being_made(void)
{
    return find_group(OF_NO_CALLER);
}
