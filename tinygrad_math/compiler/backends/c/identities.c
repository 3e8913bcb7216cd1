/* A Python function that tests a table of identities, which guards/identities.py describes.
   Python's headers may be missing, so `tester` is given the functions of its C interface. */
typedef struct object object;

enum { FIELD, ITEM, MEMBER, ATTRIBUTES, LENGTH, NAMES, DICT, LIST, ARRAY, LAYOUT };
typedef struct { intptr_t kind, number; object *owner, *key, *expected; } identity;

/* The identities that share a witness, and what that was when they last held, or 0. */
typedef struct { intptr_t *witness, seen; identity **identities; } group;

static struct {
  object *(*PyBool_FromLong)(long);
  int (*PyDict_Next)(object *, intptr_t *, object **, object **);
  object *(*PyDict_GetItem)(object *, object *);
  object *(*PyList_GetItem)(object *, intptr_t);
  object *(*PyTuple_GetItem)(object *, intptr_t);
  object *(*_PyType_Lookup)(object *, object *);
  object *(*PyObject_GenericGetDict)(object *, void *);
  intptr_t (*PyObject_Size)(object *);
  void (*Py_DecRef)(object *);
  object *(*PyCFunction_NewEx)(const void *, object *, object *);
} python;

/* How a NumPy array begins. Compiled extensions rely on that, so it does not change. */
typedef struct {
  intptr_t references; object *type; char *data; int rank; intptr_t *shape, *strides; object *base, *dtype;
} array;

INLINE int has_layout(const array *a, const array *like) {
  if (a->type != like->type || a->dtype != like->dtype || a->rank != like->rank) return 0;
  for (int i = 0; i < a->rank; i++)
    if (a->shape[i] != like->shape[i]) return 0;
  return 1;
}

INLINE int holds(const identity *x, object *const *arguments) {
  object *owner = x->owner, *key, *value;
  intptr_t n = x->number, position = 0;
  if (x->kind == ARRAY) /* the usual one, since it has no witness */
    return ((object **)owner)[n] == x->expected && has_layout((const array *)x->expected, (const array *)x->key);
  switch (x->kind) {
  case FIELD: return ((object **)owner)[n] == x->expected;
  case ITEM: /* it is likely to be entry n, which spares the lookup */
    if (!python.PyDict_Next(owner, &n, &key, &value) || key != x->key) value = python.PyDict_GetItem(owner, x->key);
    return value == x->expected;
  case MEMBER: return python._PyType_Lookup(owner, x->key) == x->expected;
  case ATTRIBUTES:
    python.Py_DecRef(value = python.PyObject_GenericGetDict(owner, 0));
    return value == x->expected;
  case LENGTH: return python.PyObject_Size(owner) == n;
  case NAMES: /* `key` is the owner's dict */
    for (intptr_t i = 0; i < n; i++)
      if (!python.PyDict_Next(x->key, &position, &key, 0) || key != python.PyTuple_GetItem(x->expected, i)) return 0;
    return python.PyObject_Size(x->key) == n;
  case DICT: /* `expected` has its n keys, and then its values */
    for (intptr_t i = 0; i < n; i++)
      if (!python.PyDict_Next(owner, &position, &key, &value) || key != python.PyTuple_GetItem(x->expected, i) ||
          value != python.PyTuple_GetItem(x->expected, n + i)) return 0;
    return python.PyObject_Size(owner) == n;
  case LIST:
    if (python.PyObject_Size(owner) != n) return 0;
    for (intptr_t i = 0; i < n; i++)
      if (python.PyList_GetItem(owner, i) != python.PyTuple_GetItem(x->expected, i)) return 0;
    return 1;
  default: return has_layout((const array *)arguments[n], (const array *)x->expected);
  }
}

/* `table` is an array of the groups. They end in a null pointer, as their identities do. */
static object *all_hold(object *table, object *const *arguments, intptr_t count) {
  for (group *g = (group *)((array *)table)->data; g->witness; g++) {
    const intptr_t now = *g->witness;
    if (__builtin_expect(now && now == g->seen, 1)) continue;
    for (identity **x = g->identities; *x; x++)
      if (!holds(*x, arguments)) return python.PyBool_FromLong(0);
    g->seen = now;
  }
  return python.PyBool_FromLong(1);
}

/* The function, which keeps `owner` alive. */
object *tester(void *const *functions, object *table, object *owner) {
  static const struct { const char *name; void *function; int flags; const char *doc; }
    definition = {"all_hold", (void *)all_hold, 0x80 /* METH_FASTCALL */, 0};
  memcpy(&python, functions, sizeof python);
  return python.PyCFunction_NewEx(&definition, table, owner);
}
