; A builtin function of Python's around an entry. shortcut.py fills in the names that start with a dollar.
@None = external global i8
@Float = external global i8
@Int = external global i8
@Array = external global i8
declare i32 @enter(ptr, ptr, ptr, ptr, ptr)
declare ptr @new_array(ptr, ptr, i32, ptr, ptr, ptr, i32, ptr)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)
declare i32 @PyType_IsSubtype(ptr, ptr)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i64 @PyLong_AsLongLongAndOverflow(ptr, ptr)
declare ptr @PyFloat_FromDouble(double)
declare double @PyFloat_AsDouble(ptr)
declare ptr @PyTuple_New(i64)
declare ptr @PyObject_CallObject(ptr, ptr)
declare i32 @PyObject_IsTrue(ptr)
declare ptr @PyList_GetItem(ptr, i64)
declare ptr @PyErr_NoMemory()
declare i64 @llvm.abs.i64(i64, i1)

define internal ptr @field(ptr %object, i64 %offset) nounwind {
  %at = getelementptr i8, ptr %object, i64 %offset
  %value = load ptr, ptr %at
  ret ptr %value
}

define internal i32 @small_field(ptr %object, i64 %offset) nounwind {
  %at = getelementptr i8, ptr %object, i64 %offset
  %value = load i32, ptr %at
  ret i32 %value
}

define internal i64 @setting(ptr %self, i64 %index) nounwind {
  %bytes = call ptr @field(ptr %self, i64 $SETTINGS)
  %words = getelementptr i8, ptr %bytes, i64 $BYTES
  %at = getelementptr i64, ptr %words, i64 %index
  %value = load i64, ptr %at
  ret i64 %value
}

define internal i64 @length(ptr %sequence) nounwind {
  %at = getelementptr i8, ptr %sequence, i64 $LENGTH
  %value = load i64, ptr %at
  ret i64 %value
}

; The size of an array that is dense, and has %model's type and %like's shape; else -1.
define internal i64 @size_if_fitting(ptr %array, ptr %model, ptr %like) nounwind {
start:
  %type = call ptr @field(ptr %array, i64 $TYPE)
  %is_array = icmp eq ptr %type, @Array
  br i1 %is_array, label %compare, label %unfit
compare:
  %dtype = call ptr @field(ptr %array, i64 $DTYPE)
  %dtype.wanted = call ptr @field(ptr %model, i64 $DTYPE)
  %same_dtype = icmp eq ptr %dtype, %dtype.wanted
  %rank = call i32 @small_field(ptr %array, i64 $RANK)
  %rank.wanted = call i32 @small_field(ptr %like, i64 $RANK)
  %same_rank = icmp eq i32 %rank, %rank.wanted
  %flags = call i32 @small_field(ptr %array, i64 $FLAGS)
  %present = and i32 %flags, $DENSE
  %is_dense = icmp eq i32 %present, $DENSE
  %same = and i1 %same_dtype, %same_rank
  %fits = and i1 %same, %is_dense
  %shape = call ptr @field(ptr %array, i64 $SHAPE)
  %shape.wanted = call ptr @field(ptr %like, i64 $SHAPE)
  br i1 %fits, label %look, label %unfit
look:
  %axis = phi i32 [0, %compare], [%next, %one]
  %size = phi i64 [1, %compare], [%larger, %one]
  %again = icmp slt i32 %axis, %rank
  br i1 %again, label %one, label %done
one:
  %extent.at = getelementptr i64, ptr %shape, i32 %axis
  %extent = load i64, ptr %extent.at
  %wanted.at = getelementptr i64, ptr %shape.wanted, i32 %axis
  %wanted = load i64, ptr %wanted.at
  %larger = mul i64 %size, %extent
  %next = add i32 %axis, 1
  %equal = icmp eq i64 %extent, %wanted
  br i1 %equal, label %look, label %unfit
done:
  ret i64 %size
unfit:
  ret i64 -1
}

; Calls %function with the numbers, and puts the list that it gives in their place.
; Gives the truth of that list's last item, or -1 after an error.
define internal i32 @to_scalars(ptr %function, ptr %numbers, i64 %count) nounwind {
start:
  %given = call ptr @PyTuple_New(i64 %count)
  %no_tuple = icmp eq ptr %given, null
  %items = getelementptr i8, ptr %given, i64 $ITEMS
  br i1 %no_tuple, label %fail, label %box
box:
  %index = phi i64 [0, %start], [%next, %boxed]
  %number.at = getelementptr double, ptr %numbers, i64 %index
  %number = load double, ptr %number.at
  %float = call ptr @PyFloat_FromDouble(double %number)
  %item.at = getelementptr ptr, ptr %items, i64 %index
  store ptr %float, ptr %item.at
  %no_float = icmp eq ptr %float, null
  br i1 %no_float, label %drop, label %boxed
boxed:
  %next = add i64 %index, 1
  %again = icmp slt i64 %next, %count
  br i1 %again, label %box, label %call
drop:
  call void @Py_DecRef(ptr %given)
  br label %fail
call:
  %list = call ptr @PyObject_CallObject(ptr %function, ptr %given)
  call void @Py_DecRef(ptr %given)
  %raised = icmp eq ptr %list, null
  br i1 %raised, label %fail, label %look
look:
  %position = phi i64 [0, %call], [%after, %unbox]
  %item = call ptr @PyList_GetItem(ptr %list, i64 %position)
  %after = add i64 %position, 1
  %total = call i64 @length(ptr %list)
  %is_last = icmp eq i64 %after, %total
  br i1 %is_last, label %done, label %unbox
unbox:
  %scalar = call double @PyFloat_AsDouble(ptr %item)
  %scalar.at = getelementptr double, ptr %numbers, i64 %position
  store double %scalar, ptr %scalar.at
  br label %look
done:
  %holds = call i32 @PyObject_IsTrue(ptr %item)
  call void @Py_DecRef(ptr %list)
  ret i32 %holds
fail:
  ret i32 -1
}

; Whether an array is writable, and each input is either the same memory or none of it.
define internal i1 @can_take(ptr %array, i64 %bytes, ptr %inputs, i64 %count) nounwind {
start:
  %flags = call i32 @small_field(ptr %array, i64 $FLAGS)
  %flag = and i32 %flags, $WRITABLE
  %is_writable = icmp ne i32 %flag, 0
  %data = call ptr @field(ptr %array, i64 $DATA)
  %own = ptrtoint ptr %data to i64
  br label %look
look:
  %index = phi i64 [0, %start], [%next, %one]
  %so_far = phi i1 [%is_writable, %start], [%still, %one]
  %again = icmp slt i64 %index, %count
  br i1 %again, label %one, label %done
one:
  %other.at = getelementptr i64, ptr %inputs, i64 %index
  %other = load i64, ptr %other.at
  %offset = sub i64 %other, %own
  %distance = call i64 @llvm.abs.i64(i64 %offset, i1 false)
  %is_same = icmp eq i64 %distance, 0
  %is_apart = icmp uge i64 %distance, %bytes
  %is_safe = or i1 %is_same, %is_apart
  %still = and i1 %so_far, %is_safe
  %next = add i64 %index, 1
  br label %look
done:
  ret i1 %so_far
}

define ptr @shortcut(ptr %self, ptr %args, i64 %given) nounwind {
start:
  %addresses = alloca [$MOST x ptr]
  %numbers = alloca [$MOST x double]
  %count = alloca i64
  %overflow.at = alloca i32
  %models = call ptr @field(ptr %self, i64 $MODELS)
  %expected = call i64 @length(ptr %models)
  %as_many = icmp eq i64 %given, %expected
  br i1 %as_many, label %begin, label %decline
begin:
  %items = getelementptr i8, ptr %models, i64 $ITEMS
  %first = load ptr, ptr %args
  %line = call i64 @setting(ptr %self, i64 $IS_LINE)
  %is_line = icmp ne i64 %line, 0
  %limit = call i64 @setting(ptr %self, i64 $LIMIT)
  %out = call i64 @setting(ptr %self, i64 $OUT)
  br label %look
look:
  %index = phi i64 [0, %begin], [%next, %array.fits], [%next, %float.fits], [%next, %constant]
  %floats = phi i64 [0, %begin], [%floats, %array.fits], [%more, %float.fits], [%floats, %constant]
  %arrays = phi i64 [0, %begin], [%inputs, %array.fits], [%arrays, %float.fits], [%arrays, %constant]
  %next = add i64 %index, 1
  %again = icmp slt i64 %index, %given
  br i1 %again, label %one, label %matched
one:
  %arg.at = getelementptr ptr, ptr %args, i64 %index
  %arg = load ptr, ptr %arg.at
  %model.at = getelementptr ptr, ptr %items, i64 %index
  %model = load ptr, ptr %model.at
  %kind = call ptr @field(ptr %model, i64 $TYPE)
  %wants_array = icmp eq ptr %kind, @Array
  br i1 %wants_array, label %array, label %other
array:
  %like = select i1 %is_line, ptr %first, ptr %model
  %size = call i64 @size_if_fitting(ptr %arg, ptr %model, ptr %like)
  %fits = icmp ult i64 %size, %limit
  br i1 %fits, label %array.fits, label %decline
array.fits:
  store i64 %size, ptr %count
  %data = call ptr @field(ptr %arg, i64 $DATA)
  %data.at = getelementptr ptr, ptr %addresses, i64 %arrays
  store ptr %data, ptr %data.at
  %is_input = icmp ne i64 %index, %out
  %step = zext i1 %is_input to i64
  %inputs = add i64 %arrays, %step
  br label %look
other:
  %wants_float = icmp eq ptr %kind, @Float
  br i1 %wants_float, label %float, label %constant
float:
  %type = call ptr @field(ptr %arg, i64 $TYPE)
  %subtype = call i32 @PyType_IsSubtype(ptr %type, ptr @Float)
  %is_float = icmp ne i32 %subtype, 0
  br i1 %is_float, label %float.fits, label %whole
whole:
  %is_whole = icmp eq ptr %type, @Int
  br i1 %is_whole, label %range, label %decline
range:
  %integer = call i64 @PyLong_AsLongLongAndOverflow(ptr %arg, ptr %overflow.at)
  %overflow = load i32, ptr %overflow.at
  %in_range = icmp eq i32 %overflow, 0
  %shifted = add i64 %integer, 9007199254740992
  %is_short = icmp ule i64 %shifted, 18014398509481984 ; Up to 2**53, a float holds it exactly.
  %is_exact = and i1 %in_range, %is_short
  br i1 %is_exact, label %float.fits, label %decline
float.fits:
  %number = call double @PyFloat_AsDouble(ptr %arg)
  %number.at = getelementptr double, ptr %numbers, i64 %floats
  store double %number, ptr %number.at
  %more = add i64 %floats, 1
  br label %look
constant:
  %is_same = icmp eq ptr %arg, %model
  br i1 %is_same, label %look, label %decline
matched:
  %has_floats = icmp ne i64 %floats, 0
  br i1 %has_floats, label %derive, label %place
derive:
  %function = call ptr @field(ptr %self, i64 $SCALARS)
  %holds = call i32 @to_scalars(ptr %function, ptr %numbers, i64 %floats)
  switch i32 %holds, label %fail [i32 0, label %decline
                                  i32 1, label %place]
place:
  %elements = load i64, ptr %count
  %has_out = icmp sge i64 %out, 0
  br i1 %has_out, label %inspect, label %allocate
inspect:
  %target.at = getelementptr ptr, ptr %args, i64 %out
  %target = load ptr, ptr %target.at
  %width = call i64 @setting(ptr %self, i64 $WIDTH)
  %bytes = mul i64 %elements, %width
  %takes = call i1 @can_take(ptr %target, i64 %bytes, ptr %addresses, i64 %arrays)
  br i1 %takes, label %take, label %decline
take:
  call void @Py_IncRef(ptr %target)
  br label %run
allocate:
  %result.model = call ptr @field(ptr %self, i64 $RESULT)
  %result.like = select i1 %is_line, ptr %first, ptr %result.model
  %dtype = call ptr @field(ptr %result.model, i64 $DTYPE)
  %rank = call i32 @small_field(ptr %result.like, i64 $RANK)
  %shape = call ptr @field(ptr %result.like, i64 $SHAPE)
  call void @Py_IncRef(ptr %dtype)
  %new = call ptr @new_array(ptr @Array, ptr %dtype, i32 %rank, ptr %shape, ptr null, ptr null, i32 0, ptr null)
  %no_result = icmp eq ptr %new, null
  br i1 %no_result, label %fail, label %run
run:
  %result = phi ptr [%target, %take], [%new, %allocate]
  %result.data = call ptr @field(ptr %result, i64 $DATA)
  %result.at = getelementptr ptr, ptr %addresses, i64 %arrays
  store ptr %result.data, ptr %result.at
  %entry.word = call i64 @setting(ptr %self, i64 $ENTRY)
  %entry = inttoptr i64 %entry.word to ptr
  %resized = select i1 %is_line, ptr %count, ptr null
  %replaced = call i64 @setting(ptr %self, i64 $REPLACES_SCALARS)
  %replaces = icmp ne i64 %replaced, 0
  %scalars = select i1 %replaces, ptr %numbers, ptr null
  %is_brief = icmp ult i64 %elements, $BRIEF
  br i1 %is_brief, label %briefly, label %freely
briefly:
  %ran.briefly = call i32 @enter(ptr %addresses, ptr %resized, ptr null, ptr %entry, ptr %scalars)
  br label %check
freely:
  %thread = call ptr @PyEval_SaveThread()
  %ran.freely = call i32 @enter(ptr %addresses, ptr %resized, ptr null, ptr %entry, ptr %scalars)
  call void @PyEval_RestoreThread(ptr %thread)
  br label %check
check:
  %ran = phi i32 [%ran.briefly, %briefly], [%ran.freely, %freely]
  %done = icmp ne i32 %ran, 0
  br i1 %done, label %give, label %exhausted
give:
  ret ptr %result
exhausted:
  call void @Py_DecRef(ptr %result)
  %nothing = call ptr @PyErr_NoMemory()
  br label %fail
decline:
  call void @Py_IncRef(ptr @None)
  ret ptr @None
fail:
  ret ptr null
}
