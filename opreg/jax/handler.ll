; XLA's handler for one native entry. header.py checks these structures against jaxlib's c_api.h.
%Extension = type { i64, i32, ptr, ptr }        ; the last field is in the metadata extension only
%Version = type { i64, ptr, i32, i32 }
%Metadata = type { i64, %Version, i32 }
%Buffer = type { i64, ptr, i32, ptr }
%Buffers = type { i64, ptr, i64, ptr, ptr }
%Frame = type { i64, ptr, ptr, ptr, i32, %Buffers, %Buffers }
%Error = type { i64, ptr, ptr, i32 }
%Api = type { i64, ptr, %Version, ptr, ptr }

@entry = external global i8
@no.memory = private constant [21 x i8] c"opreg: out of memory\00"
declare i32 @enter(ptr, ptr, ptr, ptr, ptr)
$FLOAT_STATE

define internal void @gather(ptr %addresses, %Buffers %buffers) nounwind {
start:
  %count = extractvalue %Buffers %buffers, 2
  %list = extractvalue %Buffers %buffers, 4
  br label %head
head:
  %index = phi i64 [0, %start], [%next, %body]
  %more = icmp slt i64 %index, %count
  br i1 %more, label %body, label %done
body:
  %buffer.at = getelementptr ptr, ptr %list, i64 %index
  %buffer = load ptr, ptr %buffer.at
  %data.at = getelementptr %Buffer, ptr %buffer, i32 0, i32 3
  %data = load ptr, ptr %data.at
  %slot = getelementptr ptr, ptr %addresses, i64 %index
  store ptr %data, ptr %slot
  %next = add i64 %index, 1
  br label %head
done:
  ret void
}

define ptr @handle(ptr %frame.at) nounwind {
start:
  %error = alloca %Error
  %frame = load %Frame, ptr %frame.at
  %extension = extractvalue %Frame %frame, 1
  %plain = icmp eq ptr %extension, null
  br i1 %plain, label %run, label %extended
extended:
  %kind.at = getelementptr %Extension, ptr %extension, i32 0, i32 1
  %kind = load i32, ptr %kind.at
  %asks = icmp eq i32 %kind, 1
  br i1 %asks, label %describe, label %run
describe:
  %metadata.at = getelementptr %Extension, ptr %extension, i32 0, i32 3
  %metadata = load ptr, ptr %metadata.at
  %version.at = getelementptr %Metadata, ptr %metadata, i32 0, i32 1
  store %Version { i64 24, ptr null, i32 $major, i32 $minor }, ptr %version.at
  %traits.at = getelementptr %Metadata, ptr %metadata, i32 0, i32 2
  store i32 0, ptr %traits.at
  ret ptr null
run:
  %operands = extractvalue %Frame %frame, 5
  %results = extractvalue %Frame %frame, 6
  %reads = extractvalue %Buffers %operands, 2
  %writes = extractvalue %Buffers %results, 2
  %count = add i64 %reads, %writes
  %addresses = alloca ptr, i64 %count
  %later = getelementptr ptr, ptr %addresses, i64 %reads
  call void @gather(ptr %addresses, %Buffers %operands)
  call void @gather(ptr %later, %Buffers %results)
  ; XLA's threads flush subnormals to zero, which the kernels must not.
  %modes = call i64 @reset_float_modes()
  %ran = call i32 @enter(ptr %addresses, ptr null, ptr null, ptr @entry, ptr null)
  call void @set_float_modes(i64 %modes)
  %failed = icmp eq i32 %ran, 0
  br i1 %failed, label %fail, label %done
fail:
  store %Error { i64 28, ptr null, ptr @no.memory, i32 8 }, ptr %error
  %api = extractvalue %Frame %frame, 2
  %create.at = getelementptr %Api, ptr %api, i32 0, i32 4
  %create = load ptr, ptr %create.at
  %made = call ptr %create(ptr %error)
  ret ptr %made
done:
  ret ptr null
}
